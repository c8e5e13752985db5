import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from pctl.shared.errors import StepError
from pctl.shared.params.scoring import scores_file
from pctl.shared.records.member import MemberCard
from pctl.shared.records.schemas import SHARD
from pctl.worker.models.loading import masked_language_model
from pctl.worker.models.shards import write_scores
from pctl.worker.models.training import CHECKPOINT
from pctl.worker.steps import finetune, pretrain, score
from pctl.worker.work import Pretrained
from tests.loaded import Loaded
from tests.steps import run_step
from tests.tiny import FAMILIES, KEYWORDS, QUICK, keyword_rows, tiny_encoder, training_file

LABELS = list(KEYWORDS)
UNSEEN = keyword_rows(60, seed=1)
TEXTS = [row["text"] for row in UNSEEN]
cpu_only = pytest.mark.skipif(torch.cuda.is_available(), reason="Identical weights are promised on a CPU.")


def fit(step, base, *, rows=None, labels=LABELS, seed=1, work=None, **settings):
    out = Path(tempfile.mkdtemp(dir=base.parent))
    file = training_file(out.with_suffix(".parquet"), rows or keyword_rows())
    params = {"settings": QUICK | settings, "seed": seed, "labels": labels, "preparation": {}}
    source = Pretrained(location=str(base))
    params.pop("labels" if step is pretrain else "preparation")
    return out, run_step(step, params, inputs={"rows": file}, out=out, base=source, **work or {})


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def plain_scores(folder, texts):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        return np.stack([model(torch.tensor([tokenizer.encode(text)])).logits[0].sigmoid() for text in texts])


def accuracy(member):
    wanted = [[label in row["labels"] for label in LABELS] for row in UNSEEN]
    return ((Loaded(member).score(TEXTS) > 0.5) == wanted).mean()


@pytest.fixture
def base(tmp_path):
    return tiny_encoder(tmp_path / "base")


@pytest.fixture(scope="module", params=FAMILIES)
def member(request, tmp_path_factory):
    return fit(finetune, tiny_encoder(tmp_path_factory.mktemp("member") / "base", request.param))[0]


def test_every_family_learns_the_keywords(member):
    assert accuracy(member) > 0.95


def test_a_member_is_a_standard_multi_label_folder_in_fp32(member):
    config = json.loads((member / "config.json").read_text())
    assert (config["problem_type"], list(config["id2label"].values())) == ("multi_label_classification", LABELS)
    assert {tensor.dtype for tensor in load_file(member / "model.safetensors").values()} == {torch.float32}
    assert MemberCard.read(member).max_tokens == 64


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-6), ("bf16", 3e-3)])
def test_scores_are_those_of_plain_transformers_whatever_the_batch_mates(member, precision, error):
    scorer, expected = Loaded(member, precision=precision), plain_scores(member, TEXTS)
    assert np.abs(scorer.score([*TEXTS, "the cat " * 25])[:-1] - expected).mean() < error
    assert np.abs(np.concatenate([scorer.score([text]) for text in TEXTS[:20]]) - expected[:20]).mean() < error


def test_a_long_text_takes_each_labels_highest_window(member):
    words = ["awful", *["the"] * 106, "crook"]
    scorer = Loaded(member, precision="fp32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(member)
    ids = tokenizer.encode(" ".join(words), add_special_tokens=False)
    starts = sorted({*range(0, len(ids) - 62, 46), len(ids) - 62})
    windows = torch.tensor([[tokenizer.cls_token_id, *ids[at : at + 62], tokenizer.sep_token_id] for at in starts])
    logits = transformers.AutoModelForSequenceClassification.from_pretrained(member)(windows).logits
    found = scorer.score(["cat", " ".join(words), "dog"])[1]
    np.testing.assert_allclose(found, logits.sigmoid().amax(0).detach(), atol=1e-5)


def test_scoring_prepares_texts_and_takes_any_characters(member):
    scores = Loaded(member).score(["so  AWFUL\ncat", "", "\ud83d\x00", "so awful cat"])
    assert np.array_equal(scores[0], scores[3])
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("statuses", [["ok", "empty", "ok"], ["empty", "damaged", "empty"]])
def test_the_score_step_keeps_every_rows_place(member, tmp_path, statuses):
    texts = ["so awful", None, "so crook"]
    pq.write_table(pa.table([["a", "b", "c"], texts, statuses], schema=SHARD), tmp_path / "rows")
    inputs = {"member.0": member, "rows": tmp_path / "rows"}
    report = run_step(score, {"precision": "fp32", "vote": {"labels": LABELS}}, inputs=inputs, out=tmp_path)
    assert (report.precision, report.rows) == ("fp32", statuses.count("ok"))
    for row, text, status in zip(pq.read_table(tmp_path / scores_file(0)).to_pylist(), texts, statuses, strict=True):
        expected = pytest.approx(plain_scores(member, [text])[0], abs=1e-5) if status == "ok" else [None] * 3
        assert (list(row), list(row.values())) == (LABELS, expected)


def test_a_row_with_any_nan_is_written_as_null(tmp_path):
    shard = pa.table([["a", "b"], ["x", "y"], ["ok", "ok"]], schema=SHARD)
    write_scores(tmp_path / "scores", shard, ["p", "q"], np.array([[0.5, np.nan], [0.25, 1]], np.float32))
    assert pq.read_table(tmp_path / "scores").to_pydict() == {"p": [None, 0.25], "q": [None, 1]}


def test_the_score_step_alone_does_not_import_torch():
    code = "import sys, pctl.worker.steps.score; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@cpu_only
@pytest.mark.parametrize("step", [finetune, pretrain])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_seed_decides_the_weights_even_across_a_resume(base, step, precision):
    kept = []
    keeping = {
        "save_checkpoint": lambda path: kept.append(shutil.move(path, base.parent / str(len(kept)))),
        "checkpoint_seconds": 0,
    }
    settings = {"rows": keyword_rows(40), "epochs": 2, "precision": precision}
    unbroken, _ = fit(step, base, work=keeping, **settings)
    resumed, report = fit(step, base, work={"checkpoints": {CHECKPOINT: kept[3]}}, **settings)
    assert report.resumed_at == 4
    assert weights(unbroken) == weights(resumed) == weights(fit(step, base, **settings)[0])
    assert weights(unbroken) != weights(fit(step, base, seed=2, **settings)[0])


def test_an_unknown_label_is_not_taught_as_absent(base):
    silent = [row | {"labels": [], "unknown": LABELS} for row in keyword_rows(320, seed=2)]
    assert accuracy(fit(finetune, base, rows=keyword_rows() + silent, batch_size=48)[0]) > 0.95


def test_outputs_start_at_the_labels_log_odds_even_on_a_base_with_another_head(base):
    rows = [{"id": "", "text": "cat", "labels": ["a"] * (n < 2), "unknown": ["c"] + ["a"] * (n > 5)} for n in range(9)]
    other, _ = fit(finetune, base, epochs=1)
    heads = []
    for labels, prior in [("abc", True), ("abc", False), ("ab", True)]:
        out, _ = fit(finetune, other, rows=rows, labels=list(labels), epochs=1, learning_rate=1e-9, prior_bias=prior)
        heads.append(load_file(out / "model.safetensors"))
    odds = [head["classifier.out_proj.bias"].exp().tolist() for head in heads]
    assert odds == [pytest.approx(each) for each in ([5 / 9, 1 / 19, 1 / 19], [1, 1, 1], [5 / 9, 1 / 19])]
    before = load_file(other / "model.safetensors")["classifier.out_proj.weight"]
    assert not torch.allclose(heads[0]["classifier.out_proj.weight"], before, atol=0.05)


@pytest.mark.parametrize("family", ["gpt2", "convbert", "electra"])
def test_an_imported_classifier_of_another_architecture_is_scored_by_label_name(base, tmp_path, family):
    shape = {"vocab_size": 400, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(family, **shape, initializer_range=0.2, id2label=dict(enumerate("abc")))
    folder = tmp_path / "imported"
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(base).save_pretrained(folder)
    MemberCard(kind="encoder", labels=("c", "a", "b")).write(folder)
    found = Loaded(folder, precision="fp32").score(TEXTS[:12])
    np.testing.assert_allclose(found, plain_scores(folder, TEXTS[:12])[:, [2, 0, 1]], atol=1e-4)


def test_a_folder_without_a_trained_head_is_never_scored(base):
    MemberCard(kind="encoder", labels=("a", "b")).write(base)
    with pytest.raises(StepError, match=r"lacks weights .* classifier"):
        Loaded(base)


def test_a_member_that_gives_nan_fails(base):
    folder, _ = fit(finetune, base, epochs=1)
    tensors = load_file(folder / "model.safetensors")
    save_file(tensors | {"classifier.out_proj.bias": torch.full([3], torch.nan)}, folder / "model.safetensors")
    with pytest.raises(StepError, match="NaN"):
        Loaded(folder).score(["cat"])


def test_a_users_folder_is_never_unpickled(base):
    torch.save(load_file(base / "model.safetensors"), base / "pytorch_model.bin")
    (base / "model.safetensors").unlink()
    with pytest.raises(StepError, match=r"model\.safetensors"):
        fit(finetune, base)


def test_a_hub_model_with_only_a_torch_file_is_read_as_plain_tensors(base, tmp_path, monkeypatch):
    commit = "a" * 40
    repository = tmp_path / "hub" / "models--tiny--old"
    snapshot = shutil.copytree(base, repository / "snapshots" / commit, ignore=shutil.ignore_patterns("*.safetensors"))
    tensors = load_file(base / "model.safetensors")
    torch.save(tensors, snapshot / "pytorch_model.bin")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    source = Pretrained(location="tiny/old", revision=commit)
    assert torch.equal(masked_language_model(source).lm_head.dense.weight, tensors["lm_head.dense.weight"])
    torch.save(tensors | {"object": tmp_path}, snapshot / "pytorch_model.bin")
    with pytest.raises(StepError, match="Weights only"):
        masked_language_model(source)


def test_a_base_without_a_tokenizer_is_refused(base):
    for file in base.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(StepError, match="tokenizer"):
        fit(finetune, base)


@pytest.mark.parametrize("family", FAMILIES)
def test_pretraining_lowers_its_loss_and_gives_a_base_to_fine_tune(tmp_path, family):
    rows = [*keyword_rows(62), {"id": "long", "text": "the cat " * 50}, {"id": "empty", "text": ""}]
    base = tiny_encoder(tmp_path / "base", family)
    pretrained, report = fit(pretrain, base, rows=rows, epochs=4)
    assert report.loss[-1] < report.loss[0] - 0.5
    member, _ = fit(finetune, pretrained, rows=keyword_rows(8), epochs=1, learning_rate=1e-9)
    [name] = [
        name
        for name in load_file(member / "model.safetensors")
        if name.endswith(("word_embeddings.weight", "tok_embeddings.weight"))
    ]
    start, middle, end = (load_file(each / "model.safetensors")[name].float() for each in (base, pretrained, member))
    assert torch.allclose(middle, end, atol=1e-6)
    assert not torch.allclose(start, middle, atol=1e-3)


@pytest.mark.parametrize(("legacy", "head"), [(False, "lm_predictions.lm_head"), (True, "cls.predictions.transform")])
def test_debertas_pretrained_head_is_kept_though_its_config_does_not_name_it(tmp_path, legacy, head):
    base = tiny_encoder(tmp_path, "deberta-v2", legacy=legacy)
    config = json.loads((base / "config.json").read_text())
    del config["legacy"]
    (base / "config.json").write_text(json.dumps(config))
    loaded = masked_language_model(Pretrained(location=str(base))).get_parameter(f"{head}.dense.weight")
    assert torch.equal(loaded, load_file(base / "model.safetensors")[f"{head}.dense.weight"].float())
