import json
import shutil
from collections import Counter

import pytest

from pctl.scheduler import outputs
from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.plans.training import TrainRequest, plan_training
from pctl.scheduler.plans.training_data import DataFiles
from pctl.shared.files import Stored
from pctl.shared.labels import persuasion_labels
from pctl.shared.model import LEAK_NOTE
from pctl.shared.settings import Settings
from pctl.shared.store import open_store
from pctl.shared.tables.columns import Columns
from tests.tiny_t5 import tiny_t5

LLM = {"PCTL_LLM_URL": "http://127.0.0.1:1/v1", "PCTL_LLM_MODEL": "chat", "PCTL_LLM_KEY": "sk-secret-key"}
TRAIN = [{"text": f"training text {number}", "labels": ["Doubt"] * (number < 2)} for number in range(30)]
DEV = [{"text": f"Dev text {number}!", "labels": []} for number in range(3)]
DEV_AGAIN = [{"text": "DEV  TEXT 1", "labels": ["Smears"]}]


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path / "store"))


@pytest.fixture
def plan(tmp_path, store, tiny_base):
    def plan(*assignments, recipe="default", bases=(tiny_base,), seeds=(1,), variables=LLM, **data):
        paths = {}
        for role, rows in ({"train": TRAIN, "dev": DEV} | data).items():
            (path := tmp_path / f"{role}.json").write_text(json.dumps(rows))
            paths[role] = [str(path)]
        files, graph = (
            DataFiles(**paths, columns=Columns()),
            Graph(store, Settings.from_environment(variables), tmp_path, dry_run=False),
        )
        options = {"recipe": recipe, "bases": list(map(str, bases)), "seeds": seeds, "assignments": assignments}
        return plan_training(graph, TrainRequest(files=files, labels=persuasion_labels(), **options))

    return plan


def keys(job, *steps):
    return {task.key for task in job.tasks if task.step in steps}


def texts(store, job, *steps, name="rows"):
    """All the texts that tasks of these steps are given straight from the user's files."""
    sources = [
        source
        for task in job.tasks
        if task.step in steps
        for key, source in task.inputs.items()
        if key.startswith(name)
    ]
    return {
        text
        for source in sources
        if isinstance(source, Stored)
        for text in outputs.read_table(store, source)["text"].to_pylist()
    }


def test_the_papers_ensemble_is_one_graph(plan):
    job = plan(recipe="paper-ensemble", seeds=(1, 2), unlabelled=[{"text": "something new"}])
    steps = {"synonyms": 1, "paraphrase": 1, "gather": 3, "pretrain": 1, "finetune": 4, "score": 4, "vote": 2}
    assert Counter(task.step for task in job.tasks) == steps | {"pseudo_labels": 1, "evaluate": 1}
    assert all(keys(job, "pretrain") <= task.needs for task in job.tasks if task.step == "finetune")
    assert LLM["PCTL_LLM_KEY"] not in job.model_dump_json()


def test_adding_a_seed_adds_one_member_and_shares_the_pretraining(plan):
    before, after = (keys(plan("pretrain.epochs=1", seeds=seeds), "pretrain", "finetune") for seeds in ((1,), (2, 1)))
    assert len(before) == 2
    assert len(after - before) == 1
    assert before < after


def test_keys_follow_content_and_not_paths(plan, tiny_base, tmp_path):
    copy = shutil.copytree(tiny_base, tmp_path / "elsewhere")
    assert keys(plan(), "finetune") == keys(plan(bases=[copy]), "finetune")
    (copy / "config.json").write_text((copy / "config.json").read_text() + " ")
    assert keys(plan(), "finetune") != keys(plan(bases=[copy]), "finetune")
    assert keys(plan(), "finetune") != keys(plan(train=TRAIN[1:]), "finetune")


def test_dev_texts_stay_out_of_every_stage_and_are_counted(plan, store):
    job = plan(
        recipe="paper-ensemble",
        train=TRAIN + DEV_AGAIN,
        extra=TRAIN[:1] + DEV_AGAIN,
        unlabelled=[{"text": "new"}, *DEV],
    )
    learned = texts(store, job, "synonyms", "paraphrase", "gather", "pseudo_labels")
    assert learned == {row["text"] for row in TRAIN} | {"new"}
    assert [note.partition(" rows")[0] for note in job.notes] == [
        "Left out 1 of the 31 --train",
        "Left out 1 of the 2 --extra",
        "Left out 3 of the 4 --unlabelled",
    ]
    assert all("held_out" in task.inputs for task in job.tasks if task.step == "gather")


def test_pseudo_labelling_the_dev_texts_is_explicit_and_marked(plan, store):
    job = plan("pseudo_labels.evaluation_texts=true")
    assert texts(store, job, "pseudo_labels") == {row["text"] for row in DEV}
    assert job.model.leaky
    assert LEAK_NOTE in job.notes


def test_prompt_tuning_gets_a_fifteenth_that_lora_does_not_see_and_reuses_lora(plan, store, tmp_path):
    base = [tiny_t5(tmp_path / "t5")]
    job = plan("epochs=2", recipe="paper-t5", bases=base, train=TRAIN * 2 + DEV_AGAIN)
    first, second = texts(store, job, "lora"), texts(store, job, "prompt_tune")
    assert (len(first), len(second), first | second) == (28, 2, {row["text"] for row in TRAIN})
    other = plan("epochs=2", "prompt_tune.soft_tokens=4", recipe="paper-t5", bases=base, train=TRAIN * 2 + DEV_AGAIN)
    assert keys(other, "lora") == keys(job, "lora")
    assert keys(other, "prompt_tune") != keys(job, "prompt_tune")
    given = plan(recipe="paper-t5", bases=base, validation=[TRAIN[0], *DEV_AGAIN])
    assert texts(store, given, "prompt_tune") == {TRAIN[0]["text"]}
    assert len(texts(store, given, "lora")) == 29


def test_a_base_folders_code_and_pickles_stay_behind(plan, tiny_base, tmp_path):
    copy = shutil.copytree(tiny_base, tmp_path / "copy")
    for name in ("modeling.py", "training_args.bin", ".env"):
        (copy / name).write_text("x")
    assert keys(plan(bases=[copy]), "finetune") == keys(plan(), "finetune")
