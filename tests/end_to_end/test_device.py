"""One whole job through the real command."""

import numpy as np
import torch

from pctl.scheduler import slots, task_results
from pctl.worker.models.hardware import Hardware
from tests.end_to_end.test_train_and_score import DUMP, accuracy, train
from tests.system import System, until
from tests.worker.models.encoder.test_steps import plain_scores


def test_a_job_trains_and_scores_on_the_gpu_if_there_is_one(tmp_path, tiny_base):
    with System(tmp_path, PCTL_SILENCE_SECONDS="45") as system:
        settings = ["--set", "precision=auto", "--set", "pretrain.epochs=1"]
        job = train(system, tiny_base, *settings, seeds="1").stdout.strip()
        [device] = until(
            lambda: {
                each.device for each in slots.living_workers(system.store, system.settings) if "gpu" in each.queues
            }
        )
        assert (device != "cpu") == torch.cuda.is_available()
        system.submit("score", system.write("dump.jsonl", DUMP), "--model", "m", "--out", "scored.jsonl")
        [task] = system.tasks(job, "finetune")
        assert task_results.require(system.store, task.key).report["precision"] == Hardware.choose("auto").precision
        system.run("models", "export", "m", "exported")
        scored = system.read("scored.jsonl")
    expected = plain_scores(tmp_path / "exported" / "member-1", [row["text"] for row in DUMP])
    assert accuracy(scored, DUMP) > 0.9
    assert np.abs([list(row["scores"].values()) for row in scored] - expected).mean() < 0.003
