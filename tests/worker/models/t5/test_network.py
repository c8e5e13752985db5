"""Every fast path, beside the plain forward pass of transformers and peft."""

from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import PromptTuningConfig, get_peft_model
from torch.nn.utils.rnn import pad_sequence

from pctl.shared.errors import StepError
from pctl.shared.params.t5 import Lora
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.kernels import tune_for_training
from pctl.worker.models.loading import load_tokenizer
from pctl.worker.models.t5 import constrained, free
from pctl.worker.models.t5.adapters import new_lora
from pctl.worker.models.t5.base import load_base
from pctl.worker.models.t5.card import T5Card
from pctl.worker.models.t5.inputs import Inputs
from pctl.worker.models.t5.names import Names
from pctl.worker.models.t5.network import Decoder, Network
from pctl.worker.models.t5.objective import Example, label_order, writing_labels
from pctl.worker.work import Pretrained
from tests.tiny_t5 import tiny_t5

FP32 = Hardware.choose("fp32")
NAMES = ["appeal", "appeal to cat", "appeal to dog", "smears"]
"""The first is the start of two others."""
EXAMPLES = [Example("so awful", [3, 1], []), Example("the cat sat on a mat " * 5, [], []), Example("we", [0, 2, 3], [])]
ROWS = [[5, 9, 14, 1], [7, 1], [*range(3, 40), 1]]
HALVES = (1 - np.eye(4)) / 2


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return Pretrained(location=str(tiny_t5(tmp_path_factory.mktemp("t5"))))


@pytest.fixture(scope="module")
def tokenizer(base):
    return load_tokenizer(base)


def with_lora(base, quantization="none"):
    lora = Lora(quantization=quantization, dropout=0)
    t5 = load_base(base, lora, FP32)
    torch.manual_seed(0)
    new_lora(t5, lora)
    for name, weight in t5.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.03)
    return t5.eval()


def padded(rows, fill):
    return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=fill).to(FP32.device)


def loss_of(network, tokenizer, examples=EXAMPLES, **lora):
    card = T5Card(lora=Lora(**lora), names=NAMES, follows=[])
    objective = writing_labels(network, tokenizer, card, examples)
    return objective.loss(list(range(len(examples)))) / sum(objective.terms)


def plain_loss(model, tokenizer, prompt):
    inputs = tokenizer([prompt + example.text for example in EXAMPLES], padding=True, return_tensors="pt")
    targets = tokenizer([", ".join(NAMES[label] for label in example.labels) or "none" for example in EXAMPLES])
    return model(**inputs.to(FP32.device), labels=padded(targets["input_ids"], -100)).loss


def gradients(loss, model):
    return torch.cat([g.ravel() for g in torch.autograd.grad(loss, [w for w in model.parameters() if w.requires_grad])])


def assert_same_training(ours, network, theirs, model, tolerance=1e-4):
    assert ours.item() == pytest.approx(theirs.item(), rel=tolerance)
    wanted = gradients(theirs, model)
    assert (gradients(ours, network) - wanted).norm() < tolerance * wanted.norm()


@pytest.mark.parametrize("quantization", ["none", "8bit", "4bit"])
def test_the_loss_and_its_gradient_are_those_of_peft(base, tokenizer, quantization):
    t5 = with_lora(base, quantization)
    network = Network(t5)
    ours = loss_of(network, tokenizer)
    t5 = with_lora(base, quantization)  # bitsandbytes rearranges a layer that it has run.
    quantised = [module for module in t5.modules() if type(module).__module__.startswith("bitsandbytes")]
    assert bool(quantised) == (quantization != "none")
    for module in quantised:
        module.train()  # Then bitsandbytes, too, quantises only the weights, on a CPU.
    tolerance = 0.1 if quantised and FP32.device.type == "cuda" else 1e-4
    assert_same_training(ours, network, plain_loss(t5, tokenizer, Lora().prompt), t5, tolerance)


def test_the_first_t5s_with_relu_and_a_tied_head_work_too(tmp_path, tokenizer):
    t5 = with_lora(Pretrained(location=str(tiny_t5(tmp_path, feed_forward_proj="relu", tie_word_embeddings=True))))
    assert_same_training(loss_of(Network(t5), tokenizer), t5, plain_loss(t5, tokenizer, Lora().prompt), t5)


def test_the_training_path_without_dropout_is_the_plain_one(base, tokenizer):
    t5 = with_lora(base)
    theirs = plain_loss(t5, tokenizer, Lora().prompt)
    network = Network(t5)
    network.dropout.p = 1e-9
    tune_for_training(network, FP32)
    assert_same_training(loss_of(network.train(), tokenizer), t5, theirs, t5)


@pytest.mark.filterwarnings("ignore:You are trying to modify a model with PEFT for a second time")  # On purpose.
def test_the_soft_prompt_trains_as_in_peft(base, tokenizer):
    t5 = with_lora(base)
    config = PromptTuningConfig(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=3, num_transformer_submodules=1)
    stack = get_peft_model(t5, config).eval()
    network = Network(t5, stack.prompt_encoder["default"].embedding.weight.detach())
    assert_same_training(loss_of(network, tokenizer), network, plain_loss(stack, tokenizer, ""), stack)


@pytest.mark.parametrize("quantization", ["none", "8bit", "4bit"])
def test_checkpointing_keeps_less_and_gives_the_same_gradient(base, tokenizer, quantization):
    def step(checkpointing):
        network = Network(with_lora(base, quantization), checkpointing=checkpointing)
        tune_for_training(network, FP32)
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
            loss = loss_of(network.train(), tokenizer)
        return gradients(loss, network), sum(sizes)

    (plain, kept), (recomputed, less) = step(False), step(True)
    torch.testing.assert_close(recomputed, plain)
    assert less < kept / 4


def test_shuffling_draws_every_order_and_keeping_draws_one(base, tokenizer):
    network = Network(with_lora(base))

    def losses(order):
        return {round(loss_of(network, tokenizer, EXAMPLES[2:], label_order=order).item(), 4) for _ in range(40)}

    assert (len(losses("kept")), len(losses("shuffled"))) == (1, 6)
    assert label_order(EXAMPLES, 4, Lora())[3][1] > 0.9
    assert label_order(EXAMPLES, 4, Lora(label_order="shuffled")) == HALVES.tolist()


def test_an_unknown_label_is_not_trained_against(base, tokenizer):
    names = Names(NAMES, tokenizer)
    smear, cat = tokenizer.convert_tokens_to_ids(["▁smear", "▁cat"])
    assert set(names.excused([], [1, 3])) == {(0, smear)}
    assert set(names.excused([0, 2], [1, 3])) == {(0, smear), (2, smear), (4, cat)}
    t5 = with_lora(base)
    inputs, target = padded([tokenizer.encode(Lora().prompt + "we")], 0), padded([names.target([])], 0)
    logits = t5(input_ids=inputs, labels=target).logits[0]
    logits[0, smear] = -torch.inf
    theirs = torch.nn.functional.cross_entropy(logits, target[0])
    assert_same_training(loss_of(Network(t5), tokenizer, [Example("we", [], [3])]), t5, theirs, t5, 1e-5)


def chance_of_list(t5, names, row, labels):
    """The probability of one whole list, token by token from the plain forward pass."""
    paths = [(*tokens, "end") for tokens in names.tokens]

    def next_token(written):
        decoded = padded([[0, *written]], 0)
        return t5(input_ids=padded([row], 0), decoder_input_ids=decoded).logits[0, -1].double().softmax(0).tolist()

    def of_name(written, path):
        chance = 1.0
        for depth, token in enumerate(path):
            options = {other[depth] for other in paths if other[:depth] == path[:depth]}
            if len(options) > 1:
                p = dict(enumerate(next_token([*written, *path[:depth]])))
                p["end"] = p[names.comma] + p[names.eos]
                chance *= p[token] / sum(p[option] for option in options)
        return chance

    chance, written = 1.0, []
    for place, label in enumerate(labels):
        open_to = [other for other in range(names.none + (not place)) if other not in labels[:place]]
        chance *= of_name(written, paths[label]) / sum(of_name(written, paths[other]) for other in open_to)
        written += names.tokens[label]
        if place + 1 < names.none:
            p = next_token(written)
            chance *= p[names.eos if label == labels[-1] else names.comma] / (p[names.comma] + p[names.eos])
        written.append(names.comma)
    return chance


@torch.inference_mode()
def test_a_labels_probability_is_the_sum_over_all_lists_that_have_it(base, tokenizer):
    t5, names = with_lora(base), Names(NAMES[:3], tokenizer)
    t5.lm_head.weight.mul_(0.3)  # So that no list is negligible.
    lists = [labels for size in (1, 2, 3) for labels in permutations(range(3), size)]
    ours = constrained.probabilities(Decoder(Network(t5), ROWS), names, HALVES[:3, :3], 1e-12)
    for row, scores in list(zip(ROWS, ours, strict=True))[1:]:
        chances = {labels: chance_of_list(t5, names, row, labels) for labels in lists}
        assert scores == pytest.approx([sum(chances[s] for s in lists if label in s) for label in range(3)], abs=1e-5)


@torch.inference_mode()
def test_probabilities_do_not_jump_where_a_branch_starts_to_be_followed(base, tokenizer):
    network, names = Network(with_lora(base)), Names(NAMES, tokenizer)

    def at(min_branch):
        return constrained.probabilities(Decoder(network, ROWS[:1]), names, HALVES, min_branch)[0]

    decoder = Decoder(network, ROWS[:1])
    logits = decoder.logits(constrained._write(decoder, names, constrained._Branch(0)), names.columns)
    edge = np.exp(names.log_chances(logits[1:].cpu().double().numpy()))[:-1].max()
    assert at(edge * 0.999) == pytest.approx(at(edge * 1.001), abs=2e-3)
    assert at(edge / 2) != pytest.approx(at(edge * 1.001), abs=2e-2)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.floats(0.01, 0.99), min_size=2, max_size=8))
def test_the_estimate_is_exact_for_independent_labels_in_a_fixed_order(truth):
    all_absent = np.cumprod([1, *(1 - np.array(truth))])
    first = truth * all_absent[:-1]
    later = constrained._later_labels(first, all_absent[-1], np.triu(np.ones((len(truth),) * 2), 1))
    assert first + first @ later == pytest.approx(truth, abs=1e-6)


@torch.inference_mode()
def test_free_decoding_writes_what_generate_writes(base):
    t5 = with_lora(base)
    inputs = padded(ROWS, 0)
    plain = t5.generate(input_ids=inputs, attention_mask=inputs != 0, max_new_tokens=12, eos_token_id=-1)[
        :, 1:
    ].tolist()
    end = plain[0][4]  # So that rows end at different times.
    wanted = [row[: row.index(end) + 1] if end in row else row for row in plain]
    assert free.generate(Decoder(Network(t5), ROWS), end, 12) == wanted


def test_free_decoding_counts_what_it_drops(tokenizer):
    names = Names(NAMES, tokenizer)
    written = tokenizer(["smears, dog, smears, appeal", "none", "smears, appeal to cat"])["input_ids"]
    written += [written[2][:-2], written[2][:-1], written[2][:-3]]
    given, counts = free.read(written, names, tokenizer)
    assert [np.flatnonzero(row).tolist() for row in given] == [[0, 3], [], [1, 3], [3], [1, 3], [0, 3]]
    assert counts == {free.INVALID: 1, free.REPEATED: 1, free.CUT_OFF: 3}


def test_a_name_that_the_base_cannot_spell_is_refused(tokenizer):
    with pytest.raises(StepError, match=r"cannot spell 'страх'.*lora\.names"):
        Names(["doubt", "страх"], tokenizer)


@pytest.mark.parametrize("typed", ["</s>", "<pad>", "<extra_id_0>", "a</s>b", "<unk>"])
def test_a_typed_special_token_is_text(base, tokenizer, typed):
    (row,) = Inputs(tokenizer, with_lora(base), Lora(), 0).beginnings([typed])
    assert [token for token in row if token in tokenizer.all_special_ids] == [tokenizer.eos_token_id]
