"""A vote distilled into one small model, through the real command."""

import numpy as np
import pytest

from pctl.scheduler.journal import Journal
from pctl.scheduler.outputs import tables
from pctl.shared.datasets.held_out import fingerprint
from tests.end_to_end.test_train_and_score import DEV, DUMP, TRAIN, accuracy, train
from tests.system import System
from tests.tiny import keyword_rows, quick_options

UNLABELLED = [{"text": f"{row['text']} a tree"} for row in keyword_rows(200, seed=4)]


@pytest.fixture(scope="module")
def taught(tmp_path_factory, tiny_base):
    with System(tmp_path_factory.mktemp("taught")) as system:
        train(system, tiny_base, "--wait")
        system.run("gc", "--keep-days", 0, "--yes")  # The model itself holds its texts.
        system.write("unlabelled.jsonl", [*UNLABELLED, *DEV])
        yield system


def distill(system, *more, teacher="m", unlabelled="unlabelled.jsonl", **options):
    arguments = ["--model", teacher, "--unlabelled", unlabelled, "--name", "small", "--base", "base"]
    return system.run(
        "submit", "distill", *arguments, *quick_options(corpus=()), "--set", "remixes=2", *more, **options
    )


def test_the_student_is_an_ordinary_model_whose_card_compares_it_with_the_vote(taught):
    done = distill(taught, "--set", "epochs=6", "--wait")
    assert "Distilled from m@1" in done.stderr
    taught.submit("score", taught.write("dump.jsonl", DUMP), "--model", "small", "--out", "scored.jsonl")
    assert accuracy(taught.read("scored.jsonl"), DUMP) > 0.85

    card, teacher = (taught.json("models", "show", name) for name in ("small", "m"))
    compared = card["distillation"]
    assert (len(card["members"]), compared["dev"]["rows"]) == (1, len(DEV))
    assert compared["held_out"]["same_labels"] > 0.8
    assert compared["dev"]["teacher_micro_f1"] == teacher["evaluation"]["vote"]["micro_f1"]
    assert compared["dev"]["student_micro_f1"] == card["evaluation"]["vote"]["micro_f1"]
    taught.submit("score", "dev.jsonl", "--model", "m", "--out", "vote.jsonl")
    taught.submit("score", "dev.jsonl", "--model", "small", "--out", "student.jsonl")
    pairs = zip(taught.read("vote.jsonl"), taught.read("student.jsonl"), strict=True)
    assert compared["dev"]["same_labels"] == np.mean([vote["labels"] == ours["labels"] for vote, ours in pairs])

    job = Journal.open(taught.store, done.stdout.strip()).job
    [learning] = [task for task in job.tasks if task.step == "distill"]
    judging = next(task for task in job.tasks if task.step == "vote" and task.title == "held-out rows")
    learnt, held_out = (
        set(map(fingerprint, tables.read_table(taught.store, source)["text"].to_pylist()))
        for source in (learning.inputs["rows.0"], judging.inputs["rows"])
    )
    assert learnt > {fingerprint(row["text"]) for row in TRAIN} - {fingerprint(row["text"]) for row in DEV}
    assert len(held_out) >= 15
    assert not learnt & (held_out | {fingerprint(row["text"]) for row in DEV})

    taught.run("models", "export", "small", "exported")
    assert "times as fast as the vote" in (taught.folder / "exported" / "README.md").read_text()
    taught.run("report", job.id, "--out", "report.html")


def test_an_imported_teacher_holds_no_texts_and_says_so(taught):
    taught.run("models", "export", "m", "teacher")
    taught.run("models", "import", "teacher", "--name", "imported", "--threshold", 0.6)
    assert taught.json("models", "show", "imported")["evaluation"] is None
    shown = distill(taught, "--dry-run", teacher="imported")
    assert "does not hold its training texts" in shown.stdout + shown.stderr


def test_too_few_unseen_rows_and_unknown_settings_are_refused(taught):
    assert "0 rows that are neither" in distill(taught, unlabelled="dev.jsonl", status=2).stderr
    assert "no longer the vote" in distill(taught, "--name", "m", status=2).stderr
    assert "no setting 'lora.names.x'" in distill(taught, "--set", "lora.names.x=y", status=2).stderr
