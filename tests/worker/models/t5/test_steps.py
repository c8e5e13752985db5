import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, T5ForConditionalGeneration

from pctl.shared.errors import StepError
from pctl.shared.records.member import MemberCard
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.members import LoadOptions
from pctl.worker.models.t5 import free, scorer
from pctl.worker.models.t5.adapters import load_lora, load_prompt
from pctl.worker.models.t5.base import load_base
from pctl.worker.models.t5.card import T5Card
from pctl.worker.models.t5.network import Decoder, Network
from pctl.worker.models.training import CHECKPOINT, train
from pctl.worker.steps import prompt_tune
from pctl.worker.work import Pretrained, no_progress
from tests.loaded import Loaded
from tests.tiny import KEYWORDS, keyword_rows, training_file
from tests.tiny_t5 import run_lora, run_prompt_tune, tiny_t5

UNSEEN = keyword_rows(40, seed=9)
TEXTS = [row["text"] for row in UNSEEN]
GOLD = np.array([[label in row["labels"] for label in KEYWORDS] for row in UNSEEN])
WEIGHTS = "adapter_model.safetensors"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_t5(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return training_file(tmp_path_factory.mktemp("rows") / "rows.parquet", keyword_rows())


@pytest.fixture(scope="module", params=[("none", "kept"), ("8bit", "shuffled"), ("4bit", "kept")], ids="-".join)
def adapter(request, tmp_path_factory, base, rows):
    folder = tmp_path_factory.mktemp("first") / "out"
    run_lora(folder, base, rows, quantization=request.param[0], label_order=request.param[1], max_tokens=24)
    return folder


@pytest.fixture(scope="module")
def member(tmp_path_factory, base, rows, adapter):
    folder = tmp_path_factory.mktemp("second") / "out"
    run_prompt_tune(folder, base, rows, adapter)
    return folder


def score(folder, base, texts=TEXTS, precision="fp32"):
    return Loaded(folder, base=Pretrained(location=str(base)), precision=precision).score(texts)


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_member_learns_and_gives_every_label_a_probability(member, base, precision):
    scores = score(member, base, precision=precision)
    assert ((scores > 0.5) == GOLD).mean() > 0.95
    assert ((scores > 0) & (scores <= 1)).all()


def test_a_member_holds_its_adapters_and_no_path(member, base):
    adapters = {f"{stage}/{name}" for stage in ("lora", "prompt") for name in (WEIGHTS, "adapter_config.json")}
    assert set(files(member)) == {"pctl.json", *adapters}
    assert all(".lora_" in name for name in load_file(member / "lora" / WEIGHTS))
    assert not any(str(base.parent).encode() in content for content in files(member).values())


def test_a_reloaded_member_predicts_what_the_trained_one_did(tmp_path, base, rows, monkeypatch):
    trained = []

    def watched(network, *arguments, **options):
        trained.append(network)
        return train(network, *arguments, **options)

    monkeypatch.setattr("pctl.worker.steps.lora.train", watched)
    monkeypatch.setattr(prompt_tune, "train", watched)
    for quantization in ("none", "8bit", "4bit"):
        first, second = tmp_path / quantization, tmp_path / f"{quantization}-tuned"
        run_lora(first, base, rows, epochs=1, quantization=quantization)
        run_prompt_tune(second, base, rows, first)
        for folder, network in zip((first, second), trained[-2:], strict=True):
            live = scorer.T5(network, Pretrained(location=str(base)), MemberCard.read(folder), Hardware.choose("fp32"))
            assert score(folder, base) == pytest.approx(live.probabilities(TEXTS, no_progress), abs=1e-4)


def test_removing_either_adapter_changes_the_output(tmp_path, member, adapter, base, rows):
    both = score(member, base)
    run_prompt_tune(tmp_path / "no prompt", base, rows, adapter, epochs=0)
    assert (score(tmp_path / "no prompt", base) == score(adapter, base)).all()
    assert abs(score(tmp_path / "no prompt", base) - both).max() > 1e-3
    blank = shutil.copytree(member, tmp_path / "no lora")
    save_file({name: 0 * w for name, w in load_file(member / "lora" / WEIGHTS).items()}, blank / "lora" / WEIGHTS)
    assert abs(score(blank, base) - both).max() > 0.3


def test_the_second_stage_moves_the_prompt_and_leaves_lora(tmp_path, member, adapter, base, rows):
    run_prompt_tune(tmp_path / "still", base, rows, adapter, learning_rate=1e-12)
    start = load_prompt(tmp_path / "still")
    which = AutoTokenizer.from_pretrained(base).convert_tokens_to_ids("▁which")
    torch.testing.assert_close(
        start[0], load_file(base / "model.safetensors")["shared.weight"][which], atol=0, rtol=2**-8
    )
    assert (load_prompt(member) - start).abs().mean() > 0.01
    assert files(member / "lora") == files(adapter / "lora")


@torch.inference_mode()
def test_plain_peft_loads_both_adapters(member, base):
    hardware, row = Hardware.choose("fp32"), [5, 9, 14, 1]
    unquantised = T5Card.of(MemberCard.read(member)).lora.model_copy(update={"quantization": "none"})
    t5 = load_base(Pretrained(location=str(base)), unquantised, hardware)
    load_lora(t5, member, unquantised)
    decoder = Decoder(Network(t5, load_prompt(member)), [row])
    with_lora = PeftModel.from_pretrained(T5ForConditionalGeneration.from_pretrained(base), member / "lora")
    stack = PeftModel.from_pretrained(with_lora.get_base_model(), member / "prompt").eval()
    ids = torch.tensor([row])
    plain = stack(input_ids=ids, attention_mask=torch.ones_like(ids), decoder_input_ids=torch.tensor([[0]])).logits
    torch.testing.assert_close(decoder.logits([decoder.begin(0)]).cpu(), plain[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_rows_result_does_not_depend_on_its_batch_mates(member, base, precision):
    alone = np.concatenate([score(member, base, [text], precision) for text in TEXTS[:8]])
    assert score(member, base, [*TEXTS, "awful crook " * 30, ""], precision)[:8] == pytest.approx(alone, abs=1e-5)


def test_a_long_text_is_read_to_its_end(member, base):
    filler = "so the cat sat on a mat " * 30
    without, with_crook = score(member, base, [filler, filler + "so the crook ran"])[:, 1]
    assert without < 0.5 < with_crook


def test_free_decoding_gives_labels_and_counts_lists_that_it_cut_off(tmp_path, adapter, base, rows):
    def freely(limit):
        folder = tmp_path / str(limit)
        run_prompt_tune(folder, base, rows, adapter, epochs=0, decoding="free", max_new_tokens=limit)
        t5 = scorer.load([folder], LoadOptions(base=Pretrained(location=str(base)), precision="fp32"))
        return t5.probabilities(TEXTS, no_progress), t5.counts

    given, counts = freely(20)
    assert (given == GOLD).mean() > 0.95
    assert not counts[free.CUT_OFF]
    assert freely(3)[1][free.CUT_OFF] == (given.sum(1) > 1).sum() > 0


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, base, rows, precision):
    kept = tmp_path / CHECKPOINT
    settings = {"epochs": 1, "batch_size": 64, "label_order": "shuffled", "precision": precision}
    run_lora(
        tmp_path / "whole",
        base,
        rows,
        work={"checkpoint_seconds": 0, "save_checkpoint": lambda p: p.replace(kept)},
        **settings,
    )
    report = run_lora(tmp_path / "resumed", base, rows, work={"checkpoints": {CHECKPOINT: kept}}, **settings)
    assert report.resumed_at == 2
    assert files(tmp_path / "resumed") == files(tmp_path / "whole")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"num_layers": 10**8}, "What would fit: --base google/flan-t5-"), ({"model_type": "bert"}, "not a T5")],
)
def test_a_base_is_refused_from_its_config_alone(tmp_path, base, rows, change, message):
    (tmp_path / "config.json").write_text(json.dumps(json.loads((base / "config.json").read_text()) | change))
    with pytest.raises(StepError, match=message):
        run_lora(tmp_path / "out", tmp_path, rows)


def test_loading_a_base_asks_the_hub_for_no_code(base):
    program = f"""
import kernels
asked = []
kernels.get_kernel = lambda name, **options: asked.append(name)
from pctl.shared.params.t5 import Lora
from pctl.worker.models.t5 import scorer
scorer.load_base(scorer.Pretrained(location={str(base)!r}), Lora(), scorer.Hardware.choose("auto"))
assert not asked and kernels is __import__("kernels")
"""
    pytest.importorskip("kernels", reason="without it, bitsandbytes cannot fetch code")
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_prompt_that_leaves_no_room_is_refused(tmp_path, base, rows):
    with pytest.raises(StepError, match=r"Raise lora\.max_tokens"):
        run_lora(tmp_path / "out", base, rows, max_tokens=8)


def test_another_base_is_refused(tmp_path, adapter):
    with pytest.raises(StepError, match="does not fit this base"):
        score(adapter, tiny_t5(tmp_path, d_model=128))
