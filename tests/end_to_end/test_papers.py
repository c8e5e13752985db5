"""Both published systems as whole jobs, with tiny bases and a stand-in for the LLM."""

import numpy as np
import pytest

import pctl
from tests.end_to_end.test_train_and_score import DEV, DUMP, TRAIN, accuracy, scores_of
from tests.llm_stand_in import KEY, StandIn
from tests.tiny import quick_options
from tests.tiny_t5 import QUICK_LORA, tiny_t5

RARE = [{"id": "rare", "text": "The big house will collapse, so buy a small car", "labels": ["Slogans"]}]
PTC = [{"text": "the awful tree", "labels": ["Loaded_Language", "Whataboutism,Straw_Men,Red_Herring"]}]
FOREIGN = {"id": "uk", "text": "Вони брешуть нам кожного дня"}


def stored_bytes(system):
    folders = ("jobs", "journals", "attempts", "results", "files", "kept", "models")
    return b"".join(
        system.store.get(f"{folder}/{entry.name}") for folder in folders for entry in system.store.list(folder)
    )


@pytest.mark.parametrize("anywhere", [pytest.param("local", marks=pytest.mark.variant), "cluster"], indirect=True)
def test_the_whole_ensemble_then_translation_and_augmenting_alone(anywhere, tiny_base):
    with StandIn() as llm:
        system = anywhere(**llm.environment)
        data = {"train": TRAIN + RARE, "dev": DEV, "extra": PTC, "unlabelled": DUMP + DEV[:2]}
        command = ["submit", "train", "--recipe", "paper-ensemble", "--base", tiny_base, "--seeds", 1, *quick_options()]
        command += [
            "--set",
            "pretrain.epochs=1",
            "--set",
            "prior_bias=true",
            "--set",
            "warmup=0.1",
            *(f"--{role}={system.write(f'{role}.jsonl', rows)}" for role, rows in data.items()),
        ]
        promised = system.json(*command, "--dry-run")["llm_calls"]
        told = system.run(*command, "--wait").stderr
        assert len(llm.requests) == promised == 5
        for phrase in ("synonym rows", "3 paraphrases", "pseudo labelled rows", "Left out 2 of the 52 --unlabelled"):
            assert phrase in told
        assert system.json("models", "show", "paper-ensemble")["evaluation"]["vote"]["micro_f1"] > 0.9
        assert system.json(*command, "--dry-run")["llm_calls"] == 0

        score = ["score", system.write("mixed.jsonl", [DUMP[0], FOREIGN]), "--model", "paper-ensemble", "--translate"]
        assert system.json("submit", *score, "--dry-run")["llm_calls"] == 1
        english, translated = system.results(system.submit(*score))
        assert (english["translation"], translated["status"]) == (None, "ok")
        assert translated["translation"].startswith("This is what they said")

        for method, file, more in (
            ("paraphrase", "train", []),
            ("pseudo-labels", "mixed", ["--model", "paper-ensemble"]),
        ):
            system.submit("augment", f"{file}.jsonl", "--method", method, *more, "--out", f"{method}.jsonl")
        assert len(llm.requests) == promised + 1
        assert [(row["method"], row["source"]) for row in system.read("paraphrase.jsonl")] == [
            ("paraphrase", "rare")
        ] * 3
        assert [(row["source"], row["labels"]) for row in system.read("pseudo-labels.jsonl")] == [
            ("0", english["labels"])
        ]
    assert KEY.encode() not in stored_bytes(system)


def test_the_zero_shot_baseline_is_a_model_like_any_other(local):
    rows = [
        {"id": "1", "text": "full of smears", "labels": ["Smears"]},
        {"id": "2", "text": "a cat", "labels": ["Doubt"]},
    ]
    with StandIn() as llm:
        local.env |= llm.environment
        local.submit("train", "--recipe", "zero-shot", "--wait")
        local.submit("score", local.write("gold.jsonl", rows), "--model", "zero-shot", "--out", "submission.json")
        assert "Smears" in local.run("predict", "--model", "zero-shot", "more smears").stdout
    assert local.json("evaluate", "submission.json", "gold.jsonl")["micro_f1"] == 2 / 3


@pytest.mark.parametrize("anywhere", ["local", pytest.param("cluster", marks=pytest.mark.variant)], indirect=True)
def test_a_t5_is_trained_in_two_tasks_votes_with_an_encoder_and_survives_an_export(anywhere, tiny_base, monkeypatch):
    system = anywhere()
    t5 = tiny_t5(system.folder / "t5")
    lora = quick_options({f"lora.{name}": value for name, value in QUICK_LORA.items()} | {"prompt_tune.epochs": 1})
    files = ["--train", system.write("train.jsonl", TRAIN), "--dev", system.write("dev.jsonl", DEV)]
    job = system.submit(
        "train", "--recipe", "paper-t5", "--base", t5, "--base", tiny_base, *files, *quick_options(), *lora, "--wait"
    )
    assert [task.step for task in system.tasks(job)][:3] == ["lora", "prompt_tune", "finetune"]
    system.run("models", "export", "paper-t5", "exported")
    assert not list((system.folder / "exported" / "member-1").rglob("model.safetensors"))
    system.run("models", "import", "exported", "--name", "back")
    rows = system.results(
        system.submit("score", system.write("dump.jsonl", DUMP), "--model", "paper-t5", "--precision", "fp32")
    )
    assert accuracy(rows, DUMP) > 0.7
    for name, value in system.env.items():
        monkeypatch.setenv(name, value)
    back = pctl.load("back", precision="fp32").predict([row["text"] for row in DUMP])
    np.testing.assert_allclose(scores_of(map(vars, back)), scores_of(rows), atol=1e-4)
