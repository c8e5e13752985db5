"""What runs by default on the device, against plain transformers in fp32 on the CPU."""

import copy

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoTokenizer, T5ForConditionalGeneration

from pctl.shared.params.t5 import Lora
from pctl.worker.models.encoder.forward import classify, predict_masked
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.kernels import tune_for_training
from pctl.worker.models.loading import masked_language_model, new_classifier
from pctl.worker.models.t5.adapters import new_lora
from pctl.worker.models.t5.base import load_base
from pctl.worker.models.t5.network import Network
from pctl.worker.steps import finetune, pretrain
from pctl.worker.work import Pretrained
from tests.tiny import keyword_rows
from tests.worker.models.encoder.test_forward import LENGTHS, plain, random_rows
from tests.worker.models.encoder.test_shared_backbone import score
from tests.worker.models.encoder.test_steps import fit, plain_scores
from tests.worker.models.t5 import test_steps as t5_steps
from tests.worker.models.t5.test_network import EXAMPLES, NAMES, gradients, loss_of

AUTO = Hardware.choose("auto")
BRIEF = {"rows": keyword_rows(64), "epochs": 3, "learning_rate": 5e-4, "precision": "auto"}
TEXTS = [row["text"] + " the cat" * (number % 25) for number, row in enumerate(keyword_rows(120, seed=3))]
"""Too few for a CPU to take int8, and enough for bf16."""


def distance(found, expected):
    return ((found.cpu() - expected).norm() / expected.norm()).item()


def assert_within_tolerance(members, precision):
    by_member, report, _ = score(members, TEXTS)
    found, expected = np.mean(by_member, 0), np.mean([plain_scores(member, TEXTS) for member in members], 0)
    assert report.precision == precision
    assert np.abs(found - expected).mean() < (0.003 if precision == "bf16" else 1e-5)
    assert ((found >= 0.35) == (expected >= 0.35)).all(1).mean() >= 0.99


@pytest.mark.parametrize("task", ["classify", "guess"])
def test_an_encoders_training_pass_gives_the_plain_outputs_and_gradients(base, task):
    torch.manual_seed(0)
    source, rows = Pretrained(location=str(base)), random_rows(LENGTHS)
    model = new_classifier(source, "abc") if task == "classify" else masked_language_model(source)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    tune_for_training(tuned := copy.deepcopy(model).train(), AUTO)
    with AUTO.autocast():
        found = (
            classify(tuned, rows) if task == "classify" else predict_masked(tuned, rows, [np.array([1])] * len(rows))
        )
    expected = torch.stack([plain(model, row) if task == "classify" else plain(model, row)[1] for row in rows])
    assert found.device.type == AUTO.device.type
    assert distance(found, expected) < 0.03
    assert distance(gradients(found.sin().mean(), tuned), gradients(expected.sin().mean(), model)) < 0.03


def test_a_pretrained_and_fine_tuned_vote_is_within_tolerance(base):
    pretrained, first = fit(pretrain, base, **BRIEF)
    members, reports = zip(*(fit(finetune, pretrained, seed=seed, **BRIEF) for seed in (1, 2)), strict=True)
    for report in (first, *reports):
        assert report.precision == AUTO.precision
        assert report.loss[-1] < report.loss[0]
    assert_within_tolerance(members, AUTO.precision)


def test_an_older_card_without_bf16_or_fused_attention_gets_fp32(base, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    with sdpa_kernel(SDPBackend.MATH):
        member, report = fit(finetune, base, **BRIEF)
        assert report.precision == "fp32"
        assert_within_tolerance([member], "fp32")


def test_a_t5_in_8_bits_has_the_loss_and_gradient_of_plain_peft(t5):
    """The targets differ in length, so some of the decoder's queries are padding."""
    settings, tokenizer = Lora(quantization="8bit", dropout=0), AutoTokenizer.from_pretrained(t5)
    quantised = load_base(Pretrained(location=str(t5)), settings, AUTO)
    exact = T5ForConditionalGeneration.from_pretrained(t5)
    for model in (quantised, exact):
        new_lora(model, settings)
        torch.manual_seed(0)
        for weight in (weight for weight in model.parameters() if weight.requires_grad):
            weight.data.copy_(0.03 * torch.randn(weight.shape))
    inputs = tokenizer([settings.prompt + each.text for each in EXAMPLES], padding=True, return_tensors="pt")
    written = [tokenizer.encode(", ".join(NAMES[label] for label in each.labels) or "none") for each in EXAMPLES]
    expected = exact.eval()(**inputs, labels=pad_sequence(list(map(torch.tensor, written)), True, -100)).loss
    with AUTO.autocast():
        found = loss_of(Network(quantised), tokenizer)
    assert distance(found, expected) < 0.01
    assert distance(gradients(found, quantised), gradients(expected, exact)) < 0.1


def test_a_t5_learns_in_both_stages_and_scores_as_in_fp32_whatever_the_batch_mates(t5_member, t5):
    texts = t5_steps.TEXTS
    exact, together = (t5_steps.score(t5_member, t5, texts, precision) for precision in ("fp32", "auto"))
    with_long = t5_steps.score(t5_member, t5, [*texts, "awful crook " * 30], "auto")[:-1]
    assert ((together > 0.5) == t5_steps.GOLD).mean() > 0.95
    assert max(np.abs(together - exact).mean(), np.abs(with_long - exact).mean()) < 0.003
