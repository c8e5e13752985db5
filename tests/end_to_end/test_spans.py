"""From a training file with spans to marked results, through the real commands."""

import csv
import json

import pytest

import pctl
from tests.system import System
from tests.tiny import KEYWORDS, keyword_rows, quick_options

MESSY = ["  So\\nthe  CROOK, sat\r\n", "cafe\u0301 \U0001f600 AWFUL\xa0dog", "", "so the cat", "=really <b>big</b>"]


def with_spans(row):
    starts = {label: row["text"].index(KEYWORDS[label]) for label in row["labels"]}
    spans = [
        {"start": start, "end": start + len(KEYWORDS[label]), "technique": label} for label, start in starts.items()
    ]
    return row | {"labels": spans}


@pytest.fixture(scope="module")
def system(tmp_path_factory, tiny_base):
    with System(tmp_path_factory.mktemp("spans")) as system:
        train = system.write(
            "train.jsonl", [*map(with_spans, keyword_rows()), {"id": "blank", "text": "", "labels": []}]
        )
        dev = system.write("dev.jsonl", keyword_rows()[3:5])
        options = ["--base", tiny_base, "--seeds", 1, *quick_options(), "--folds", 2, "--name", "m", "--wait"]
        system.trained = system.submit("train", "--train", train, "--dev", dev, *options)
        dump = system.write("dump.jsonl", [{"text": text} for text in MESSY])
        system.job = system.submit(
            "score", dump, "--model", "m", "--spans", "--keep", "text", "--shard-rows", 3, "--out", "a.jsonl"
        )
        yield system


def test_spans_count_in_the_users_text_and_agree_in_every_interface(system):
    rows = system.read("a.jsonl")
    assert [row["text"] for row in rows] == MESSY
    assert [span["text"] for span in rows[0]["spans"] if span["label"] == "Smears"] == ["CROOK"]
    predictions = pctl.load("m", store=system.settings.store).predict(MESSY, spans=True)
    printed = map(json.loads, system.run("predict", "--model", "m", "--spans", "--json", *MESSY).stdout.splitlines())
    system.run("results", system.job, "--out", "a.csv")
    with (system.folder / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        in_csv = [json.loads(row["spans"]) for row in csv.DictReader(file)]
    for row, prediction, line, cell in zip(rows, predictions, printed, in_csv, strict=True):
        assert all(row["text"][span["start"] : span["end"]] == span["text"] for span in row["spans"])
        assert [pytest.approx(span, abs=1e-4) for span in row["spans"]] == prediction.spans == line["spans"]
        assert (cell, line.keys()) == (row["spans"], row.keys())


@pytest.mark.parametrize("options", [[], ["--threshold", 0.001], ["--ancestors"], ["--threshold", 0.99, "--back-off"]])
def test_every_given_label_has_a_span_and_no_other(system, options):
    system.run("results", system.job, "--out", "b.jsonl", *options)
    assert all({span["label"] for span in row["spans"]} == set(row["labels"]) for row in system.read("b.jsonl"))


def test_the_official_format_and_the_results_get_one_span_f1(system):
    gold = system.write("gold.jsonl", map(with_spans, keyword_rows(40, seed=1)))
    job = system.submit("score", gold, "--model", "m", "--spans", "--out", "official.json")
    system.run("results", job, "--out", "ours.csv")
    official, ours = (system.json("evaluate", name, gold)["span_f1"] for name in ("official.json", "ours.csv"))
    assert official == ours > 0.9
    spans = [span for row in json.loads((system.folder / "official.json").read_text()) for span in row["labels"]]
    assert {tuple(span) for span in spans} == {("start", "end", "technique", "text_fragment")}


def test_the_report_marks_the_words_and_keeps_them_text(system):
    system.run("report", system.job, "--out", "page.html")
    page = (system.folder / "page.html").read_text()
    assert "<mark>CROOK</mark>" in page
    assert "<b>big" not in page


def test_the_out_of_fold_file_has_a_row_for_each_that_training_left_out_and_evaluate_takes_it(system):
    system.run("results", system.trained, "--out", "folds.jsonl")
    rows, dev = system.read("folds.jsonl"), {row["text"] for row in keyword_rows()[3:5]}
    assert [(row["id"], row["status"] == "left_out") for row in rows] == [
        (row["id"], row["text"] in dev) for row in keyword_rows()
    ]
    reported = system.json("models", "show", "m")["cross_validation"]
    evaluated = system.json("evaluate", "folds.jsonl", "train.jsonl")
    assert (evaluated["rows"], evaluated["micro_f1"]) == (reported["rows"], reported["vote"]["micro_f1"])
    assert "Give the predictions first" in system.run("evaluate", "train.jsonl", "folds.jsonl", status=2).stderr
