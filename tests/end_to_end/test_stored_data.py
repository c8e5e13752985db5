"""Every format that was released still opens. Never change what a store under tests/stores holds: add to it.

In format 1, release 0.1 wrote the zero-shot model and its scoring job. Release 0.2 wrote the models `encoder` and `t5`,
and their scores in format-1-scores/.
"""

import json
import shutil
from pathlib import Path

import pytest

import pctl
from pctl.scheduler import jobs
from pctl.scheduler.journal import Journal
from pctl.shared.records.model import LEAK_NOTE
from pctl.shared.records.tasks import Task
from pctl.shared.steps import STEPS
from pctl.shared.store import FORMAT_VERSION
from tests.faults.scene import calm, dump, outcome

STORES = Path(__file__).parents[1] / "stores"
TEXTS = ["so the AWFUL cat sat", "really a crook", "we ran on the mat"]


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, local):
    shutil.copytree(STORES / f"format-{request.param}", local.settings.store)
    local.scores = STORES / f"format-{request.param}-scores"
    local.jobs = {(job := Journal.open(local.store, each).job).title: job for each in jobs.all_ids(local.store)}
    return local


def test_a_store_of_an_earlier_release_gives_its_models_logs_and_results(stored):
    [job] = [job["id"] for job in stored.json("status")["jobs"] if job["kind"] == "score"]
    assert outcome(stored, job) == calm(dump(3))
    assert stored.run("logs", job).stdout.count("Done") == 4
    assert len(stored.json("models", "show", "zero-shot@1")["labels"]["labels"]) == 20
    assert "0 objects can go" in stored.run("gc", "--keep-days", 100_000, "--dry-run").stdout


@pytest.mark.parametrize("name", ["encoder", "t5"])
def test_a_member_of_an_earlier_release_gives_the_same_scores(stored, name):
    expected = [json.loads(line) for line in (stored.scores / f"{name}.jsonl").read_text().splitlines()]
    for found, row in zip(pctl.load(name, store=stored.settings.store).predict(TEXTS), expected, strict=True):
        assert (found.labels, found.scores) == (row["labels"], pytest.approx(row["scores"], abs=1e-4))


def test_training_jobs_of_an_earlier_release_are_reported_with_their_scores_and_their_leak(stored):
    leaky, honest = stored.jobs["encoder"], stored.jobs["t5"]
    assert (leaky.all_notes, leaky.notes, honest.all_notes) == ((LEAK_NOTE,), (), ())
    reported = stored.json("report", leaky.id, honest.id)["jobs"]
    figures = [(job["leaky"], round(job["intervals"]["overall"]["micro_f1"]["value"], 3)) for job in reported]
    assert figures == [(True, 0.839), (False, 0.927)]
    stored.run("results", leaky.id, "--out", "folds.jsonl")
    assert len(stored.read("folds.jsonl")) == 160


def test_a_task_keeps_its_key_for_as_long_as_its_step_keeps_its_version(stored):
    tasks = [task for job in stored.jobs.values() for task in job.tasks if STEPS[task.step].version == task.version]
    assert len({task.step for task in tasks}) >= 9
    for task in tasks:
        step = STEPS[task.step]
        assert Task.of(step, task.params_as(step), task.inputs).key == task.key
