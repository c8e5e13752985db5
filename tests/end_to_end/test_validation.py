"""Folds, tuned thresholds and sweeps, through the real command."""

import json
import re
from collections import Counter

import pytest

import pctl
from pctl.scheduler.journal import Journal
from pctl.scheduler.outputs.evaluated import read_evaluated
from pctl.shared.stats import metrics
from tests.system import System
from tests.tiny import keyword_rows, quick_options, tiny_encoder

# Two labels are often wrong, so that their best thresholds are not the others'.
TRAIN = [
    row | {"labels": sorted({*row["labels"], *["Slogans"] * (number % 3 == 0), *["Bandwagon"] * (number % 5 == 0)})}
    for number, row in enumerate(keyword_rows(120))
]
DEV = [row | {"text": f"{row['text']} and we sat"} for row in keyword_rows(20, seed=1)]
TUNED = ["--set", "thresholds.tune=per-label", "--set", "thresholds.measure=macro_f1", "--set", "back_off=true"]


@pytest.fixture(scope="module")
def system(tmp_path_factory, tiny_base):
    with System(tmp_path_factory.mktemp("validation")) as system:
        system.write("dev.jsonl", DEV)
        system.train = ["submit", "train", "--train", system.write("train.jsonl", TRAIN), "--base", tiny_base]
        system.train += [*quick_options(), "--folds", 2, "--name", "m", "--wait"]
        system.trained = system.run(*system.train, "--seeds", "1,2", "--dev", "dev.jsonl", *TUNED)
        system.job = system.trained.stdout.strip()
        system.model = system.json("models", "show", "m")
        yield system


def follows(rows, thresholds):
    return all(
        {name for name in row["labels"] if name in thresholds}
        == {name for name, score in row["scores"].items() if score >= thresholds[name]}
        for row in rows
    )


@pytest.mark.parametrize(
    ("report", "gold", "options"), [("cross_validation", TRAIN, []), ("evaluation", DEV, ["--dev"])]
)
def test_the_reported_scores_are_those_of_the_results(system, report, gold, options):
    system.run("results", system.job, "--out", "rows.jsonl", *options)
    rows, reported = system.read("rows.jsonl"), system.model[report]
    evaluated = read_evaluated(system.store, Journal.open(system.store, system.job).job, dev=bool(options))
    assert [row["id"] for row in rows] == evaluated.ids == [row["id"] for row in gold]
    assert [set(row["labels"]) for row in rows] == evaluated.predicted
    scores = [
        metrics.score(evaluated.decide(each), evaluated.gold, evaluated.labels)
        for each in (*evaluated.by_member, evaluated.vote)
    ]
    assert [each.model_dump() for each in scores] == [*reported["members"], reported["vote"]]
    assert reported["vote"]["per_label"]["Smears"]["f1"] > 0.8  # So rows and scores are in step.


def test_both_scores_are_shown_wherever_one_is(system):
    system.run("models", "export", "m", "carded")
    pages = [system.run(*command).stdout for command in (("status", system.job), ("models", "show", "m"))]
    for page in (*pages, system.trained.stderr, (system.folder / "carded" / "README.md").read_text()):
        assert "120 rows, out of 2 folds" in page
        assert "20 dev rows" in page


def test_tuned_thresholds_hold_wherever_labels_are_given(system):
    thresholds = system.model["thresholds"]
    assert len(set(thresholds.values())) > 1
    system.run("models", "export", "m", "exported")
    system.run("models", "import", "exported/member-1", "exported/member-2", "--name", "back")
    job = system.submit("score", "train.jsonl", "--model", "back", "--out", "scored.jsonl")
    system.submit("vote", job, job, "--out", "voted.jsonl")
    system.submit("augment", "train.jsonl", "--method", "pseudo-labels", "--model", "m", "--out", "guessed.jsonl")
    scored = system.read("scored.jsonl")
    predictor, texts = pctl.load("m", store=system.settings.store), [row["text"] for row in TRAIN]
    predicted = list(map(vars, predictor.predict(texts)))
    assert follows([*scored, *predicted], thresholds)
    assert not follows(scored, dict.fromkeys(thresholds, system.model["threshold"]))
    assert system.read("voted.jsonl") == scored
    labels = [[name for name in row["labels"] if name in thresholds] for row in scored]
    assert [row["labels"] for row in system.read("guessed.jsonl")] == labels
    assert labels != [row["labels"] for row in scored]  # Some rows back off.

    system.run("results", job, "--out", "plain.jsonl", "--threshold", 0.3, "--no-back-off")
    plain = [*system.read("plain.jsonl"), *map(vars, predictor.predict(texts, threshold=0.3, back_off=False))]
    assert follows(plain, dict.fromkeys(thresholds, 0.3))
    assert {name for row in plain for name in row["labels"]} <= thresholds.keys()


def test_a_sweep_reuses_members_and_ends_with_a_comparison(system):
    done = system.run(*system.train, "--no-model", "--sweep", "seeds=1,1+2", "--json")
    jobs = list(map(json.loads, done.stdout.splitlines()))
    assert [(job["title"], job["state"], job["model"]) for job in jobs] == [
        ("seeds=1", "done", None),
        ("seeds=1+2", "done", None),
    ]
    assert [task["reused"] for job in jobs for task in job["tasks"] if task["step"] == "finetune"] == [True] * 6
    for job, line in zip(jobs, done.stderr.splitlines()[-2:], strict=True):
        vote = job["cross_validation"]["vote"]
        figures = [f"{vote[name]:.3f}" for name in ("hierarchical_f1", "micro_f1", "macro_f1")]
        assert line.split() == [job["title"], *figures, job["id"]]
    assert len(system.results(jobs[0]["id"])) == len(TRAIN)


def test_a_sweep_over_a_setting_that_no_stage_uses_is_refused(system):
    for sweep in ("lora.rank=4,8", "synonyms.word_share=0.1,0.2", "thresholds.measure=micro_f1,macro_f1"):
        refusal = system.run(*system.train, "--sweep", "epochs=1,2", "--sweep", sweep, "--dry-run", status=2).stderr
        assert f"No stage of these jobs uses {sweep.partition('=')[0]}" in refusal
    system.run(*system.train, "--sweep", "pretrain.epochs=0,1", "--sweep", "pretrain.mask_share=0.1,0.2", "--dry-run")


def test_a_jobs_closing_counts_are_those_of_its_results_groups_included(system):
    predictions = pctl.load("m", store=system.settings.store).predict([row["text"] for row in DEV])
    middle = sorted(max(each.scores.values()) for each in predictions)[len(DEV) // 2]
    system.run("models", "export", "m", "strict")
    # One row then just misses its likeliest label, and gets that label's group.
    system.run("models", "import", "strict", "--name", "strict", "--threshold", round(middle + 1e-4, 4))
    done = system.run("submit", "score", "dev.jsonl", "--model", "strict", "--out", "strict.jsonl")
    given = Counter(name for row in system.read("strict.jsonl") for name in row["labels"])
    assert given.keys() & system.model["labels"]["groups"].keys()
    assert {name: int(count) for name, count in re.findall(r"(?m)^(\S.*?) +(\d+) +[\d.]+%", done.stderr)} == given


def test_the_best_recipe_trains_in_three_stages_and_its_members_pool_tokens(system, tmp_path):
    bases = [tiny_encoder(tmp_path / name, num_hidden_layers=layers) for name, layers in (("large", 3), ("base", 2))]
    extra = system.write("extra.jsonl", keyword_rows(320, seed=7))
    options = ["--train", system.write("plain.jsonl", keyword_rows()), "--extra", extra, "--dev", "dev.jsonl"]
    options += [
        "--base",
        bases[0],
        "--base",
        bases[1],
        "--seeds",
        1,
        "--set",
        "learning_rate=2e-3",
        "--set",
        "epochs=6",
    ]
    brief = ["--set", "corpus.epochs=1", "--set", "corpus.batch_size=256", "--set", "corpus.replay_rows=20"]
    job = system.json("submit", "train", "--recipe", "best", *options, *brief, "--wait")
    assert [task["step"] for task in job["tasks"]].count("finetune") == 6
    assert job["evaluation"]["vote"]["micro_f1"] > 0.9
    assert {
        prediction.status for prediction in pctl.load("best", store=system.settings.store).predict(["so awful"])
    } == {"ok"}
