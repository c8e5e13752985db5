"""Encoders that score together: shared layers, int8, and the ways of training that they come from."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from pctl.shared.errors import StepError
from pctl.shared.params.encoder import Finetune
from pctl.shared.params.scoring import VoteSettings
from pctl.shared.records.member import MemberCard
from pctl.shared.settings import Settings
from pctl.worker.model_cache import ModelCache
from pctl.worker.models import kernels
from pctl.worker.models.batches import Batches
from pctl.worker.models.encoder import int8
from pctl.worker.models.encoder.member import EncoderMember
from pctl.worker.models.encoder.scorer import Encoders
from pctl.worker.models.encoder.shared_backbone import SharedBackbone
from pctl.worker.models.encoder.training import frozen
from pctl.worker.models.training import CHECKPOINT
from pctl.worker.steps import finetune
from pctl.worker.work import Pretrained, no_progress
from tests.steps import run_step
from tests.tiny import FAMILIES, keyword_rows, tiny_encoder, training_file
from tests.worker.models.encoder.test_steps import LABELS, TEXTS, accuracy, cpu_only, fit, plain_scores, weights

MANY = [row["text"] for row in keyword_rows(400, seed=3)]
BRIEF = {"rows": keyword_rows(32), "epochs": 1, "learning_rate": 1e-3}


def score(folders, texts, precision="auto", model_cache=None, thresholds=(0.35,) * 3):
    vote_settings = VoteSettings(labels=LABELS, weights=[1] * len(folders), thresholds=thresholds)
    return Encoders(folders, precision, model_cache).score(texts, vote_settings, no_progress)


@pytest.fixture(scope="module", params=["roberta", "bert", "deberta-v2"])
def wide(request, tmp_path_factory):
    """Two members that are wide enough for int8."""
    shape = {"hidden_size": 256, "initializer_range": 0.03, "pooler_hidden_size": 256}
    base = tiny_encoder(tmp_path_factory.mktemp("wide") / "base", request.param, **shape)
    members = [fit(finetune, base, seed=seed, **BRIEF)[0] for seed in (1, 2)]
    if not int8.can_convert(EncoderMember.open(members[0]).model):
        pytest.skip("int8 needs an x86 CPU with AVX2, and no GPU.")
    return members


def test_auto_takes_int8_and_gives_the_labels_of_plain_transformers(wide):
    by_member, report, _ = score(wide, MANY)
    found, expected = np.mean(by_member, 0), np.mean([plain_scores(member, MANY) for member in wide], 0)
    assert report.precision == "int8"
    assert 1e-5 < np.abs(found - expected).mean() < 0.003
    assert ((found >= 0.35) == (expected >= 0.35)).all(1).mean() >= 0.99


@pytest.fixture
def fresh_checks():
    for check in (kernels._products_work, int8._products_work):
        check.cache_clear()
    yield
    for check in (kernels._products_work, int8._products_work):
        check.cache_clear()


@pytest.mark.parametrize("fault", ["missing", "wrong"])
@pytest.mark.parametrize("operator", ["onednn.qlinear_pointwise", "mkldnn._linear_pointwise"])
@pytest.mark.parametrize("wide", ["roberta"], indirect=True)
@pytest.mark.usefixtures("fresh_checks")
def test_a_broken_private_operator_is_left_unused_with_a_line_in_the_log(wide, monkeypatch, caplog, operator, fault):
    library, name = operator.split(".")
    real = getattr(getattr(torch.ops, library), name)

    def broken(*arguments):
        if fault == "missing":
            raise AttributeError(f"no operator {name}")
        return real(*arguments) + 1

    monkeypatch.setattr(getattr(torch.ops, library), name, broken)
    by_member, report, _ = score(wide, MANY)
    assert report.precision != "int8"
    assert np.abs(by_member[0] - plain_scores(wide[0], MANY)).mean() < 0.003
    assert "oneDNN" in caplog.text


def test_the_conversion_is_kept_and_changes_no_score(wide, tmp_path):
    model_cache = ModelCache(Settings.from_environment({"PCTL_CACHE": str(tmp_path)}))
    first = score(wide, MANY, model_cache=model_cache).by_member
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("int8.safetensors")}
    assert np.array_equal(score(wide, MANY, model_cache=model_cache).by_member, first)
    assert np.array_equal(score(wide, MANY).by_member, first)
    assert kept == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("int8.safetensors")} != {}


@pytest.mark.parametrize("wide", ["roberta"], indirect=True)
def test_int8_does_not_overflow_on_a_processor_without_vnni(wide):
    code = f"""
import numpy, pathlib, torch
torch.cpu.get_capabilities = lambda: {{"avx2": True}}
from pctl.worker.models.encoder.shared_backbone import SharedBackbone
from pctl.worker.models.encoder.member import EncoderMember
family = SharedBackbone(EncoderMember.open(pathlib.Path({str(wide[0])!r})), None)
rough, exact = (family.score({TEXTS!r}, each, float, lambda **_: None)[0].probabilities for each in ("int8", "fp32"))
print(numpy.abs(rough - exact).mean())
"""
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    assert (
        0
        < float(subprocess.run([sys.executable, "-c", code], env=older, capture_output=True, check=True).stdout)
        < 0.003
    )


@pytest.mark.parametrize("family", ["roberta", "deberta-v2", "modernbert"])
def test_members_share_just_the_layers_that_are_equal_and_score_as_they_do_alone(tmp_path, family):
    base = tiny_encoder(tmp_path / "base", family, num_hidden_layers=9)
    shares = [0.3, 0.2, 0, 0.3]
    members = [fit(finetune, base, seed=seed, frozen_share=share, **BRIEF)[0] for seed, share in enumerate(shares)]
    for found, member in zip(score(members, TEXTS[:12], "fp32").by_member, members, strict=True):
        np.testing.assert_allclose(found, plain_scores(member, TEXTS[:12]), atol=1e-5)
    first, *others = map(EncoderMember.open, members)
    together = SharedBackbone(first, None)
    assert list(map(together.adopt, others)) == [family != "modernbert", False, family != "modernbert"]
    assert together._depth == (0 if family == "modernbert" else 2)


def test_members_that_prepare_texts_differently_each_read_their_own(tmp_path):
    lower, _ = fit(finetune, tiny_encoder(tmp_path / "base"), **BRIEF)
    cased = shutil.copytree(lower, tmp_path / "cased")
    MemberCard(kind="encoder", labels=LABELS).write(cased)
    by_member, _, _ = score([lower, cased], ["so AWFUL", "so awful"])
    np.testing.assert_allclose(by_member[0], plain_scores(lower, ["so awful"] * 2), atol=1e-5)
    np.testing.assert_allclose(by_member[1], plain_scores(lower, ["so AWFUL", "so awful"]), atol=1e-5)


@pytest.mark.parametrize(
    ("count", "share", "expected"), [(12, 0.5, 6), (20, 0.7, 14), (12, 0.7, 6), (6, 0.5, 0), (2, 0.9, 0)]
)
def test_six_layers_are_always_trained(count, share, expected):
    assert Finetune(frozen_share=share).frozen_layers(count) == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_frozen_layers_stay_as_they_are_and_the_top_ones_can_be_dropped(tmp_path, family):
    base = tiny_encoder(tmp_path / "base", family, num_hidden_layers=9)
    member, _ = fit(finetune, base, layers=8, frozen_share=0.5, **BRIEF)
    before, after = (load_file(each / "model.safetensors") for each in (base, member))
    changed = {name for name in after.keys() & before.keys() if not torch.equal(after[name], before[name].float())}
    assert {part for name in changed for part in name.split(".") if part.isdigit()} == set("234567")
    assert not [name for name in changed if "embeddings" in name]
    assert not [name for name in after if ".8." in name]


@cpu_only
def test_kept_lower_states_give_what_computing_them_again_does_and_resume_exactly(tmp_path, monkeypatch):
    base, kept = tiny_encoder(tmp_path / "base", num_hidden_layers=8), []
    keeping = {
        "save_checkpoint": lambda path: kept.append(shutil.move(path, tmp_path / str(len(kept)))),
        "checkpoint_seconds": 0,
    }
    settings = BRIEF | {"epochs": 2, "frozen_share": 0.5}
    unbroken, _ = fit(finetune, base, work=keeping, **settings)
    assert weights(fit(finetune, base, work={"checkpoints": {CHECKPOINT: kept[1]}}, **settings)[0]) == weights(unbroken)
    monkeypatch.setattr(frozen, "_KEPT_BYTES", 0)
    again, _ = fit(finetune, base, **settings)
    np.testing.assert_allclose(plain_scores(again, TEXTS[:5]), plain_scores(unbroken, TEXTS[:5]), atol=1e-4)


def test_only_the_head_learns_at_the_heads_pace(tmp_path):
    base, settings = tiny_encoder(tmp_path / "base"), BRIEF | {"batch_size": 32, "weight_decay": 0}
    start, slow, fast = (
        load_file(fit(finetune, base, **settings | change)[0] / "model.safetensors")
        for change in ({"learning_rate": 1e-12}, {}, {"head_pace": 10})
    )
    for name, pace in [("classifier.out_proj.weight", 10), ("roberta.encoder.layer.1.output.dense.weight", 1)]:
        torch.testing.assert_close(fast[name] - start[name], pace * (slow[name] - start[name]), atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_member_that_pools_tokens_learns_and_is_a_standard_token_classifier(tmp_path, family):
    member, _ = fit(finetune, tiny_encoder(tmp_path / "base", family), pooling="tokens", epochs=6, head_pace=5)
    assert accuracy(member) > 0.95
    model = transformers.AutoModelForTokenClassification.from_pretrained(member).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(member)
    expected = [model(torch.tensor([tokenizer.encode(text)])).logits[0].logsumexp(0).sigmoid() for text in TEXTS[:15]]
    np.testing.assert_allclose(score([member], TEXTS[:15], "fp32").by_member[0], np.stack(expected), atol=1e-5)


@cpu_only
def test_batches_side_by_side_keep_their_order_and_leave_the_thread_count():
    rows, before = [np.full(1 + number % 90, number) for number in range(200)], torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        found = Batches(torch.device("cpu")).run(
            lambda batch: [torch.tensor([row[0], torch.get_num_threads()]) for row in batch], rows, float
        )
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert torch.stack(found).tolist() == [[number, 1] for number in range(200)]


def test_a_batch_that_does_not_fit_in_memory_is_split():
    def doubled(batch):
        if sum(map(len, batch)) > 100:
            raise torch.OutOfMemoryError
        return [torch.tensor(2 * row[0]) for row in batch]

    batches = Batches(torch.device("cpu"))
    assert batches.run(doubled, [np.full(30, number) for number in range(40)], float) == list(range(0, 80, 2))
    with pytest.raises(StepError, match="One row does not fit"):
        batches.run(doubled, [np.zeros(101)], float)


def test_a_second_stage_can_keep_the_first_stages_head(tmp_path):
    first, _ = fit(finetune, tiny_encoder(tmp_path / "base"))
    (out := tmp_path / "second").mkdir()
    params = {"settings": {"epochs": 1, "learning_rate": 1e-9}, "seed": 2, "labels": LABELS, "keeps_head": True}
    rows = training_file(tmp_path / "rows", keyword_rows(16))
    run_step(finetune, params, inputs={"rows": rows}, out=out, base=Pretrained(location=str(first)))
    assert accuracy(out) > 0.9


def test_an_encoder_without_a_stack_of_layers_is_trained_whole(tmp_path):
    shape = {"vocab_size": 400, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    transformers.AutoModel.from_config(transformers.AlbertConfig(**shape)).save_pretrained(base := tmp_path / "albert")
    transformers.AutoTokenizer.from_pretrained(tiny_encoder(tmp_path / "other")).save_pretrained(base)
    members = [fit(finetune, base, frozen_share=share, **BRIEF)[0] for share in (0.5, 0)]
    np.testing.assert_allclose(*score(members, TEXTS[:5], "fp32").by_member, atol=1e-3)


def test_a_member_that_cannot_be_converted_leaves_int8_to_the_others(wide, tmp_path):
    other, _ = fit(finetune, tiny_encoder(tmp_path / "base", "distilbert"), **BRIEF)
    by_member, report, _ = score([wide[0], other], MANY)
    assert report.precision == "int8"
    assert np.abs(by_member[1][:30] - plain_scores(other, MANY[:30])).mean() < 0.003


def test_the_check_that_a_gpu_worker_makes_notices_a_wrong_packed_path(tmp_path, monkeypatch):
    family = SharedBackbone(EncoderMember.open(fit(finetune, tiny_encoder(tmp_path / "base"))[0]), None)
    family.check(family._plain)
    monkeypatch.setattr("pctl.worker.models.encoder.packed.first_position", lambda model: 0)
    with pytest.raises(StepError, match="differ from those of transformers"):
        family.check(family._plain)


@cpu_only
@pytest.mark.parametrize("family", ["roberta", "deberta-v2"])
def test_the_token_loss_changes_training_resumes_and_leaves_no_weights_behind(tmp_path, family):
    base, kept = tiny_encoder(tmp_path / "base", family), []
    keeping = {
        "save_checkpoint": lambda path: kept.append(shutil.move(path, tmp_path / str(len(kept)))),
        "checkpoint_seconds": 0,
    }
    taught, plain = fit(finetune, base, work=keeping, token_loss=True, **BRIEF)[0], fit(finetune, base, **BRIEF)[0]
    resumed, _ = fit(finetune, base, work={"checkpoints": {CHECKPOINT: kept[0]}}, token_loss=True, **BRIEF)
    assert weights(resumed) == weights(taught) != weights(plain)
    assert load_file(taught / "model.safetensors").keys() == load_file(plain / "model.safetensors").keys()
