"""A report's figures agree with what the other commands give for the same job."""

import shutil
from collections import Counter

import pytest

from pctl.scheduler import jobs as job_records
from pctl.scheduler.journal import Journal
from pctl.scheduler.outputs.report import read_sections
from pctl.shared.store import open_store
from tests.cli.page.conftest import DEV, DUMP, GROUP, Jobs
from tests.scheduler import graphs
from tests.system import System


def evaluated(jobs, job, gold, options=""):
    jobs.run(f"results {job} --out predicted.jsonl {options}")
    return jobs.json(f"evaluate predicted.jsonl {gold} --labels labels.toml")


def section(jobs, name):
    return read_sections([Journal.open(jobs.system.store, jobs.ids[name])])[0]


@pytest.mark.parametrize(
    ("job", "gold"), [("PAIR", "<u>dev.jsonl"), ("FOLDS", "train.jsonl"), ("NO_MODEL", "train.jsonl")]
)
def test_scores_and_intervals_are_those_of_evaluate(jobs, job, gold):
    assert jobs.json(f"report {job}")["jobs"][0]["intervals"] == evaluated(jobs, job, gold)["intervals"]


def test_a_job_with_folds_and_dev_rows_has_both_and_is_compared_on_what_is_shared(jobs):
    pair, folds = jobs.json("report PAIR FOLDS")["jobs"]
    assert folds["dev_intervals"] == evaluated(jobs, "FOLDS", "<u>dev.jsonl", "--dev")["intervals"]
    ours, theirs = (each["overall"]["micro_f1"]["value"] for each in (folds["dev_intervals"], pair["intervals"]))
    assert (folds["folds"], folds["compared"]["shared_rows"]) == (2, len(DEV))
    assert folds["compared"]["differences"]["micro_f1"]["value"] == pytest.approx(ours - theirs)


def test_each_of_two_members_is_the_vote_without_the_other(jobs):
    [job] = jobs.json("report FOLDS")["jobs"]
    first, second = job["members"]
    stored = jobs.json("models show folds")["cross_validation"]["members"]
    alone = [first["alone"]["micro_f1"], second["alone"]["micro_f1"]]
    assert alone == [each["micro_f1"] for each in stored]
    assert (first["without"], second["without"]) == (second["alone"], first["alone"])
    assert first["adds"]["micro_f1"]["value"] == pytest.approx(
        job["intervals"]["overall"]["micro_f1"]["value"] - alone[1]
    )
    [seeds] = job["seeds"]
    assert [seeds["base"], seeds["lowest"]["micro_f1"], seeds["highest"]["micro_f1"]] == ["<s>base", *sorted(alone)]


def test_jobs_are_compared_with_the_first_that_has_scores_on_the_shared_rows_alone(jobs):
    _, pair, part, other = jobs.json("report NO_DEV PAIR PART OTHER")["jobs"]
    jobs.run("results PAIR --out all.jsonl")
    jobs.system.write("shared.jsonl", jobs.system.read("all.jsonl")[::-2])
    baseline = jobs.json("evaluate shared.jsonl part.jsonl --labels labels.toml")["micro_f1"]
    expected = evaluated(jobs, "PART", "part.jsonl")["micro_f1"] - baseline
    assert pair["compared"] is None
    assert part["compared"]["shared_rows"] == len(DEV[::-2])
    assert part["compared"]["differences"]["micro_f1"]["value"] == pytest.approx(expected) != 0
    assert part["compared"]["changes"] == {
        "seeds": ["1, 2", "1"],
        "threshold": ["0.25", "0.99"],
        "--dev": ["<u>dev.jsonl", "part.jsonl"],
    }
    assert other["compared"]["differences"] is None


def test_the_terminal_has_the_table_and_says_what_cannot_be_compared(jobs):
    printed = jobs.run("report PAIR LEAKY OTHER NO_DEV").stdout
    for expected in ("pair@1", "leaky@1 (leaky)", "difference", "shares no rows", "no-dev@1 has no scores"):
        assert expected in printed
    assert (jobs.system.folder / f"report-{jobs.ids['PAIR']}-and-3-more.html").is_file()


def test_the_worst_errors_are_wrong_and_the_gravest_comes_first(jobs):
    jobs.run("results PAIR --out all.jsonl")
    gravity = {
        row["id"]: sum(abs(row["scores"].get(name, 0) - (name in gold["labels"])) for name in wrong)
        for row, gold in zip(jobs.system.read("all.jsonl"), DEV, strict=True)
        if (wrong := set(row["labels"]) ^ set(gold["labels"]))
    }
    evaluation = section(jobs, "PAIR").trained.evaluation
    assert evaluation.wrong_rows == len(gravity) >= 3
    assert [each.id for each in evaluation.mistakes] == sorted(gravity, key=gravity.get, reverse=True)[:12]


@pytest.mark.parametrize("job", ["SCORE", "BACK_OFF", "VOTE"])
def test_counts_and_examples_over_many_shards_are_those_of_the_results(jobs, job):
    jobs.run(f"results {job} --out scored.jsonl")
    rows, scored = jobs.system.read("scored.jsonl"), section(jobs, job).scored
    assert scored.statuses == Counter(row["status"] for row in rows)
    assert (scored.labelled, scored.precisions) == (sum(bool(row["labels"]) for row in rows), ["fp32"])
    assert (GROUP in scored.labels) == (job == "BACK_OFF")
    for name, found in scored.labels.items():
        given = [(row, source["text"]) for row, source in zip(rows, DUMP, strict=True) if name in row["labels"]]
        together = Counter(other for row, _ in given for other in row["labels"] if other != name)
        assert (found.rows, found.together) == (len(given), together)
        if name != GROUP:
            texts = dict.fromkeys(text for _, text in sorted(given, key=lambda each: -each[0]["scores"][name]))
            assert [example.text for example in found.examples] == list(texts)[:3]


def test_a_report_never_replaces_an_input_or_a_file_of_another_kind(jobs):
    folder = jobs.system.folder
    (folder / "link.html").symlink_to(folder / "train.jsonl")
    (folder / "dump" / "notes.html").write_text("mine")
    before = (folder / "train.jsonl").read_bytes()
    assert "would replace it" in jobs.run("report SCORE PAIR --out link.html", status=2).stderr
    assert "would replace it" in jobs.run("report VOTE --out dump/notes.html", status=2).stderr
    assert "ends in .html" in jobs.run("report PAIR --out train.jsonl", status=2).stderr
    assert "does not exist" in jobs.run("report PAIR --out nowhere/page.html", status=2).stderr
    assert ((folder / "train.jsonl").read_bytes(), (folder / "dump" / "notes.html").read_text()) == (before, "mine")


def test_an_unfinished_cancelled_or_unknown_job_gets_a_sentence_and_no_file(tmp_path):
    jobs = Jobs(System(tmp_path), {})
    journal = graphs.submit(jobs.system.store, [[]])
    assert "has not finished" in jobs.run("report job", status=2).stderr
    job_records.cancel(journal)
    assert "ended as cancelled" in jobs.run("report job", status=2).stderr
    assert "There is no job" in jobs.run("report lost", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_a_damaged_file_is_named_and_the_earlier_page_is_kept(jobs, tmp_path):
    shutil.copytree(jobs.system.folder / "store", tmp_path / "store")
    job = Journal.open(open_store(str(tmp_path / "store")), jobs.ids["SCORE"]).job
    next((tmp_path / "store" / "files" / job.predictions.shards[-1].votes.task).iterdir()).unlink()
    (tmp_path / "page.html").write_text("earlier")
    error = Jobs(System(tmp_path), jobs.ids).run("report SCORE --out page.html", status=1).stderr
    assert "votes.parquet is missing" in error
    assert (tmp_path / "page.html").read_text() == "earlier"
