"""Resuming, and running out of memory, in every stage that trains or scores."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

from pctl.worker.models.training import CHECKPOINT
from pctl.worker.steps import finetune, lora, pretrain, prompt_tune
from pctl.worker.work import Pretrained
from tests.loaded import Loaded
from tests.steps import run_step
from tests.tiny import KEYWORDS, keyword_rows, tiny_encoder, training_file

TEXTS = [row["text"] for row in keyword_rows(60, seed=1)]
STAGES = {
    "finetune-roberta": (finetune, "roberta"),
    "finetune-deberta": (finetune, "deberta-v2"),
    "pretrain-roberta": (pretrain, "roberta"),
    "pretrain-deberta": (pretrain, "deberta-v2"),
    "lora": (lora, None),
    "prompt_tune": (prompt_tune, None),
}


@pytest.fixture(params=STAGES)
def stage(request, tmp_path, t5, t5_member):
    """Call it to train for six steps, and get the report."""
    step, family = STAGES[request.param]
    base = Pretrained(location=str(tiny_encoder(tmp_path / "base", family) if family else t5))
    settings = {"epochs": 3, "batch_size": 16, "learning_rate": 0.1 if step is prompt_tune else 5e-3}
    params = {
        "settings": settings,
        "seed": 1,
    } | {pretrain: {"preparation": {}}, prompt_tune: {}}.get(step, {"labels": list(KEYWORDS)})
    inputs = {"rows": training_file(tmp_path / "rows", keyword_rows(32)), "lora": t5_member}
    return lambda **more: run_step(
        step, params, inputs=inputs, out=Path(tempfile.mkdtemp(dir=tmp_path)), base=base, **more
    )


@contextmanager
def room_for(tokens):
    """A larger batch makes the device's own allocator fail. Gives the sizes of those that did."""
    refused = []

    def exhaust(module, inputs):
        if isinstance(module, torch.nn.Embedding) and inputs[0].ndim < 3 and inputs[0].numel() > tokens:
            refused.append(inputs[0].numel())
            torch.empty(2**50, dtype=torch.uint8, device=module.weight.device)

    with torch.nn.modules.module.register_module_forward_pre_hook(exhaust):
        yield refused


def test_a_resumed_run_goes_on_as_an_unbroken_one(stage, tmp_path):
    kept = []
    unbroken = stage(
        checkpoint_seconds=0, save_checkpoint=lambda path: kept.append(path.replace(tmp_path / str(len(kept))))
    )
    resumed = stage(checkpoints={CHECKPOINT: kept[2]})
    assert resumed.resumed_at == 3
    assert resumed.loss == pytest.approx(unbroken.loss, rel=0.01)


def test_training_goes_on_in_smaller_parts_when_memory_runs_out(stage):
    with room_for(100):
        report = stage()
    assert (report.micro_batch < 16, report.steps) == (True, 6)
    assert np.isfinite(report.loss).all()


def test_scoring_goes_on_in_smaller_batches_when_memory_runs_out(t5_member, t5, tiny_base, rows, tmp_path):
    params = {"settings": {"epochs": 1}, "seed": 1, "labels": list(KEYWORDS)}
    run_step(finetune, params, inputs={"rows": rows}, out=tmp_path, base=Pretrained(location=str(tiny_base)))
    for member in (tmp_path, t5_member):
        loaded = Loaded(member, base=Pretrained(location=str(t5)), precision="fp32")
        expected = loaded.score(TEXTS)
        with room_for(200) as refused:
            np.testing.assert_allclose(loaded.score(TEXTS), expected, atol=1e-4)
        assert refused
