"""The main job through the real command, with no servers and on a cluster."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
import transformers

import pctl
from tests.system import System, until
from tests.tiny import KEYWORDS, keyword_rows, quick_options, tiny_encoder

TRAIN, DUMP = keyword_rows(160), keyword_rows(50, seed=2)
DEV = [row | {"text": f"{row['text']} and we sat"} for row in keyword_rows(20, seed=1)]


def train(system, base, *more, seeds="1,2"):
    shutil.copytree(base, system.folder / "base", dirs_exist_ok=True)
    files = ["--train", system.write("train.jsonl", TRAIN).name, "--dev", system.write("dev.jsonl", DEV).name]
    return system.run(
        "submit", "train", *files, "--base", "base", "--seeds", seeds, *quick_options(), "--name", "m", *more
    )


def accuracy(rows, gold):
    assert [row["id"] for row in rows] == [row["id"] for row in gold]
    return np.mean([set(row["labels"]) == set(truth["labels"]) for row, truth in zip(rows, gold, strict=True)])


def fresh_steps(system, job):
    return sorted(task["step"] for task in system.json("status", job)["tasks"] if not task["reused"])


def test_train_score_evaluate_and_reuse(anywhere, tiny_base):
    system = anywhere()
    trained = train(system, tiny_base, "--wait")
    assert [re.split("  |:", line)[0] for line in trained.stderr.splitlines()[-5:]] == [
        "base seed 1",
        "base seed 2",
        "vote",
        "False alarms",
        "Trained the model m@1.",
    ]
    status = system.json("status", job := trained.stdout.strip())
    assert (status["id"], status["kind"], status["state"]) == (job, "train", "done")
    assert {(task["state"], task["attempts"], task["reused"]) for task in status["tasks"]} == {("done", 1, False)}
    assert "finetune (base seed 2) #1" in system.run("logs", job).stdout

    score = ["score", "dump.jsonl", "--model", "m", "--shard-rows", 20, "--out", "scored.jsonl"]
    system.write("dump.jsonl", DUMP[:40])
    system.submit(*score)
    assert accuracy(system.read("scored.jsonl"), DUMP[:40]) > 0.9
    assert system.json("evaluate", "scored.jsonl", "dump.jsonl")["micro_f1"] > 0.9

    system.write("dump.jsonl", DUMP)
    plan = system.json("submit", *score, "--dry-run")
    assert (plan["rows"], plan["shards"], sum(task["reused"] for task in plan["tasks"])) == (50, 3, 4)
    assert plan["seconds"] > 0
    assert fresh_steps(system, system.submit(*score)) == ["score", "vote"]
    assert accuracy(system.read("scored.jsonl"), DUMP) > 0.9

    again = train(system, tiny_base, "--wait", seeds="1,2,3").stdout.strip()
    assert fresh_steps(system, again) == ["evaluate", "finetune", "score", "vote"]
    assert [(model["version"], len(model["members"])) for model in system.json("models", "list")] == [(1, 2), (2, 3)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tiny_base):
    with System(folder := tmp_path_factory.mktemp("trained")) as system:
        deberta = tiny_encoder(folder / "deberta", "deberta-v3")
        train(system, tiny_base, "--base", deberta, "--set", "weights=3,1", seeds="1")
        system.write("dump.jsonl", DUMP)
        # At once, as a user who pastes both commands does.
        system.job = system.submit(
            "score", "dump.jsonl", "--model", "m", "--precision", "fp32", "--out", "scored.jsonl"
        )
        system.run("models", "export", "m", "exported")
        yield system


def scores_of(rows):
    return np.array([[row["scores"][label] for label in KEYWORDS] for row in rows])


def predicted(system, model, rows=DUMP):
    predictor = pctl.load(model, store=system.settings.store, precision="fp32")
    return [vars(each) for each in predictor.predict([row["text"] for row in rows])]


def test_a_mixed_vote_is_the_weighted_mean_of_what_plain_transformers_gives(trained):
    members = []
    for folder in ("member-1", "member-2"):
        pipeline = transformers.pipeline("text-classification", str(trained.folder / "exported" / folder), top_k=None)
        members.append(
            scores_of(
                {"scores": {each["label"]: each["score"] for each in row}}
                for row in pipeline([row["text"] for row in DUMP])
            )
        )
    np.testing.assert_allclose(scores_of(trained.read("scored.jsonl")), (3 * members[0] + members[1]) / 4, atol=1e-5)
    assert np.abs(members[0] - members[1]).max() > 1e-3


def test_python_the_command_and_a_job_give_the_same_scores(trained):
    expected = trained.read("scored.jsonl")
    lines = "".join(f"{row['text'].upper()}\n" for row in DUMP)
    printed = trained.run("predict", "--model", "m", "--precision", "fp32", "--json", stdin=lines).stdout
    for rows in (predicted(trained, "m"), list(map(json.loads, printed.splitlines()))):
        np.testing.assert_allclose(scores_of(rows), scores_of(expected), atol=1e-5)
        assert [row["labels"] for row in rows] == [row["labels"] for row in expected]


def test_predict_explains_its_labels_and_what_it_did_not_read(trained):
    printed = trained.run("predict", "--model", "m", "so awful cat \x1b[2J", "Привіт усім моїм друзям", " ").stdout
    assert "Loaded Language: Chooses words" in printed
    assert "this is not English" in printed
    assert "The text is empty" in printed
    assert "\x1b" not in printed


def test_an_export_comes_back_with_the_same_scores_and_a_changed_one_is_refused(trained):
    assert "| vote |" in (trained.folder / "exported" / "README.md").read_text()
    trained.run("models", "import", "exported", "--name", "back")
    assert predicted(trained, "back") == predicted(trained, "m")
    assert "not an empty folder" in trained.run("models", "export", "m", "exported", status=2).stderr
    copy = shutil.copytree(trained.folder / "exported", trained.folder / "changed")
    (copy / "member-2" / "model.safetensors").write_bytes(b"cut off")
    assert "differs from what was exported" in trained.run("models", "import", copy, "--name", "x", status=2).stderr


def test_any_multi_label_classifier_can_be_imported_but_no_other(trained, tiny_base):
    plain = shutil.copytree(trained.folder / "exported" / "member-1", trained.folder / "plain")
    (plain / "pctl.json").unlink()
    trained.run("models", "import", plain, "--name", "plain")
    trained.run("models", "import", "exported/member-1", "--name", "member")
    np.testing.assert_allclose(
        scores_of(predicted(trained, "plain")), scores_of(predicted(trained, "member")), atol=1e-6
    )
    assert "not a multi-label" in trained.run("models", "import", tiny_base, "--name", "x", status=2).stderr


def test_every_row_of_a_messy_dump_comes_back_in_its_place(trained):
    lines = [
        '{"Caption": "so awful dog", "url": "=cmd()"}',
        "{cut off",
        '{"Caption": " "}',
        '{"Caption": "هذا نص مكتوب باللغة العربية"}',
    ]
    (trained.folder / "messy.jsonl").write_text("\n".join([*lines, lines[0]]))
    done = trained.run(
        "submit", "score", "messy.jsonl", "--model", "m", "--keep", "url", "--shard-rows", 2, "--out", "messy.csv"
    )
    with (trained.folder / "messy.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["id"], row["status"], row["labels"], row["url"]) for row in csv.DictReader(file)]
    scored = ("ok", "Loaded Language", "'=cmd()")
    assert rows == [
        ("1", *scored),
        ("2", "damaged", "", ""),
        ("3", "empty", "", ""),
        ("4", "not_english", "", ""),
        ("5", *scored),
    ]
    assert "5 rows: 2 ok, 1 damaged, 1 empty, 1 not_english" in done.stderr
    assert "--translate" in done.stderr


def test_results_take_another_threshold_a_filter_and_ancestors_without_scoring_again(trained):
    trained.run("results", trained.job, "--out", "some.jsonl", "--threshold", 0.5, "--label", "smears", "--ancestors")
    rows = trained.read("some.jsonl")
    assert [row["id"] for row in rows] == [
        row["id"] for row in trained.read("scored.jsonl") if row["scores"]["Smears"] >= 0.5
    ]
    assert all({"Smears", "Ad Hominem", "Ethos"} <= set(row["labels"]) for row in rows)
    assert "would replace it" in trained.run("results", trained.job, "--out", "dump.jsonl", status=2).stderr


def test_finished_jobs_are_voted_with_weights_and_only_on_the_same_rows(trained):
    trained.run("models", "import", "exported/member-2", "--name", "second")
    other = trained.submit("score", "dump.jsonl", "--model", "second", "--precision", "fp32", "--out", "second.jsonl")
    trained.submit("vote", trained.job, other, "--weights", "2,1", "--out", "both.jsonl")
    first, second, both = (scores_of(trained.read(name)) for name in ("scored.jsonl", "second.jsonl", "both.jsonl"))
    np.testing.assert_allclose(both, (2 * first + second) / 3, atol=2e-6)
    assert "different rows" in trained.run("submit", "vote", other, trained.job_ids()[0], status=2).stderr


def test_a_dump_is_read_from_s3(trained, minio):
    for name, rows in (("a", DUMP[:30]), ("b", DUMP[30:])):
        minio.client().upload_file(str(trained.write("part.jsonl", rows)), minio.bucket, f"dumps/{name}.jsonl")
    aws = {name: value for name, value in minio.env.items() if name.startswith("AWS_")}
    trained.submit(
        "score", f"s3://{minio.bucket}/dumps/", "--model", "m", "--precision", "fp32", "--out", "s3.jsonl", **aws
    )
    assert trained.read("s3.jsonl") == trained.read("scored.jsonl")


def test_the_shell_completes_commands_and_models(trained):
    def offered(words):
        variables = {"_PCTL_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(len(words.split()) - 1)}
        return trained.run(**variables).stdout.split()

    assert offered("pctl stat") == ["plain,status"]
    assert "plain,m" in offered("pctl predict --model m")


def test_a_users_own_labels_and_a_local_worker_that_leaves_when_done(local, tiny_base):
    (local.folder / "labels.txt").write_text("Rude\nstatus\n")
    rows = [row | {"labels": ["rude"] * ("awful" in row["text"])} for row in TRAIN]
    options = ["--train", local.write("train.jsonl", rows), "--labels", "labels.txt", "--base", tiny_base, "--seeds", 1]
    local.submit("train", *options, *quick_options())
    local.submit("score", local.write("dump.jsonl", DUMP), "--model", "default", "--out", "scored.jsonl")
    assert (
        accuracy(local.read("scored.jsonl"), [row | {"labels": ["Rude"] * ("awful" in row["text"])} for row in DUMP])
        > 0.9
    )
    until(lambda: not local.workers())
    assert "Add --yes" in local.run("models", "remove", "default", status=2).stderr
    local.run("models", "remove", "default", "--yes")
    local.run("gc", "--keep-days", 0, "--yes")
    assert local.store.list("files") == local.store.list("jobs") == []
