import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.errors import InputError, StepError
from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.records.schemas import SHARD, TRAINING
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.dumps import read_dump
from pctl.shared.tables.labelled import read_training
from pctl.shared.tables.writers import results
from pctl.shared.tables.writers.results import check_output, write_results, write_rows
from tests.shared.tables.label_sets import read_label_sets

LABELS = LabelSet(labels={"fear, dread": {"parents": ["bad"]}, "=joy": {}}, groups={"bad": []})
SUFFIXES = [".jsonl", ".json", ".csv", ".tsv", ".parquet"]
PROPERTY = settings(derandomize=True, deadline=None, max_examples=40)


def votes(*rows):
    """From (id, fear, joy), or (id, status). The fields are in another order than the labels."""
    scores = [{"fear, dread": row[1], "=joy": row[2]} if len(row) == 3 else None for row in rows]
    return pa.table(
        {
            "id": [row[0] for row in rows],
            "status": ["ok" if len(row) == 3 else row[1] for row in rows],
            "scores": pa.array(scores, pa.struct({"=joy": pa.float32(), "fear, dread": pa.float32()})),
        }
    )


SHARDS = [(votes(("007", 0.35, 0.1), ("é", "empty"), ("c", 0.9, 1.0)), None), (votes(("c", 0.0, 0.5)), None)]


def write(shards, out, threshold=0.35, labels=LABELS, **options):
    thresholds = np.array(DecisionRule(labels=labels, threshold=threshold).node_thresholds)
    return write_results(shards, out, labels=labels, threshold=thresholds, **options)


def json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def cells(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_json_lines_have_each_row_in_order_and_labels_from_the_threshold_up(tmp_path):
    summary = write(SHARDS, tmp_path / "a.jsonl")
    assert json_lines(tmp_path / "a.jsonl")[:2] == [
        {"id": "007", "labels": ["fear, dread"], "scores": {"fear, dread": 0.35, "=joy": 0.1}, "status": "ok"},
        {"id": "é", "labels": [], "scores": {}, "status": "empty"},
    ]
    assert (summary.rows, summary.statuses, summary.labels) == (4, {"ok": 3, "empty": 1}, {"fear, dread": 2, "=joy": 2})


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_reads_back(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(results, "_BATCH_ROWS", 2)
    write(SHARDS, tmp_path / f"a{suffix}", ancestors=True)
    expected = [("007", {"fear, dread", "bad"}), ("é", set()), ("c", {"fear, dread", "=joy", "bad"}), ("c", {"=joy"})]
    assert read_label_sets(tmp_path / f"a{suffix}", LABELS) == expected


def test_a_submission_has_only_ids_and_labels(tmp_path):
    write(SHARDS[1:], tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text()) == [{"id": "c", "labels": ["=joy"]}]


def test_only_keeps_the_rows_under_a_label_or_a_group(tmp_path):
    summary = write(SHARDS, tmp_path / "a.jsonl", only=["BAD"])
    assert [row["labels"] for row in json_lines(tmp_path / "a.jsonl")] == [["fear, dread"], ["fear, dread", "=joy"]]
    assert (summary.rows, summary.written) == (4, 2)
    with pytest.raises(InputError, match=r"no label 'joy'\. Did you mean '=joy'"):
        write(SHARDS, tmp_path / "a.jsonl", only=["joy"])


@pytest.mark.parametrize("shards", [[], SHARDS[1:]])
def test_a_file_without_rows_is_still_valid(tmp_path, shards):
    for suffix in SUFFIXES:
        write(shards, tmp_path / f"a{suffix}", only=["bad"])
    assert json_lines(tmp_path / "a.jsonl") == json.loads((tmp_path / "a.json").read_text()) == []
    assert cells(tmp_path / "a.csv") == [["id", "labels", "status", "fear, dread", "'=joy"]]
    assert pq.read_table(tmp_path / "a.parquet").num_rows == 0


def test_a_csv_runs_no_formula_and_has_the_mark_that_excel_needs(tmp_path):
    table = votes(("=1+1", 0.0, 0.5)).append_column("translation", [["@SUM(A1)"]])
    write([(table, pa.table({"-x": [" +1"], "y": ["\t=1"], "z": ["it's = fine"]}))], tmp_path / "a.csv")
    assert cells(tmp_path / "a.csv") == [
        ["id", "labels", "status", "translation", "'-x", "y", "z", "fear, dread", "'=joy"],
        ["'=1+1", "'=joy", "ok", "'@SUM(A1)", "' +1", "'\t=1", "it's = fine", "0", "0.5"],
    ]
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_label_may_have_the_name_of_another_column(tmp_path):
    labels = LabelSet(labels={name: {} for name in ("id", "Status", "labels", "score_id")})
    scores = [{"id": 0.5, "Status": 0.25, "labels": 0.125, "score_id": 0.0}]
    write([(pa.table({"id": ["a"], "status": ["ok"], "scores": scores}), None)], tmp_path / "a.csv", labels=labels)
    assert cells(tmp_path / "a.csv") == [
        ["id", "labels", "status", "score_score_id", "score_Status", "score_labels", "score_id"],
        ["a", "id", "ok", "0.5", "0.25", "0.125", "0"],
    ]
    assert read_label_sets(tmp_path / "a.csv", labels) == [("a", {"id"})]


def test_kept_columns_neither_vanish_nor_overwrite(tmp_path):
    record = {"text": "hi", "status": "live", "Labels": "old", "input_status": "x", "点": "a", "線": "b"}
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    (shard,) = read_dump([tmp_path / "in.jsonl"], Columns(keep=tuple(record)), 5)
    write([(votes(("1", "empty")), shard.drop_columns(SHARD.names))], tmp_path / "a.jsonl")
    kept = {
        "text": "hi",
        "input_status": "live",
        "input_Labels": "old",
        "input_input_status": "x",
        "点": "a",
        "線": "b",
    }
    assert json_lines(tmp_path / "a.jsonl") == [{"id": "1", "labels": [], "scores": {}, "status": "empty"} | kept]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, suffix):
    out = tmp_path / f"a{suffix}"
    out.write_text("old")
    with pytest.raises(StepError, match="not a probability"):
        write([*SHARDS, (votes(("x", float("nan"), 0.1)), None)], out)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(out, "old")]


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (tmp_path / "a.csv").touch(0o600)
    write(SHARDS, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600


def test_an_output_is_checked_before_any_work(tmp_path):
    (tmp_path / "in").mkdir()
    dump = tmp_path / "in" / "a.csv"
    dump.touch()
    (tmp_path / "soft.csv").symlink_to(dump)
    (tmp_path / "hard.csv").hardlink_to(dump)
    (tmp_path / "folder.csv").mkdir()
    causes = {"a.doc": "End it in one of", "no/a.csv": "does not exist", "folder.csv": "not a file"}
    for name, cause in (causes | dict.fromkeys(["in/a.csv", "soft.csv", "hard.csv"], "is the input")).items():
        for inputs in ([dump], [dump.parent]):
            with pytest.raises(InputError, match=cause):
                check_output(tmp_path / name, inputs)
    check_output(tmp_path / "new.CSV", [dump])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_training_rows_read_back_as_they_were(tmp_path, suffix):
    rows = [
        ("01", '- "Hi",\nthere', ["fear, dread", "=joy"], [], None, None),
        ("01-a", "=café", [], ["fear, dread"], "paraphrase", "01"),
    ]
    table = pa.Table.from_pylist([dict(zip(TRAINING.names, row, strict=True)) for row in rows], TRAINING)
    write_rows(table, tmp_path / f"a{suffix}")
    assert read_training(tmp_path / f"a{suffix}", LABELS, Columns()) == table


@PROPERTY
@given(
    st.lists(st.text("'=+-@ \t\r\n\",;\\a0é\u2028\xa0\uff1d\0", min_size=1).filter(str.strip), min_size=1, max_size=5)
)
def test_any_id_survives_every_format(tmp_path_factory, ids):
    folder = tmp_path_factory.mktemp("out")
    for suffix in SUFFIXES:
        write([(votes(*((id_, "empty") for id_ in ids)), None)], folder / f"a{suffix}")
        assert [id_ for id_, _ in read_label_sets(folder / f"a{suffix}", LABELS)] == ids, suffix
    assert len(json_lines(folder / "a.jsonl")) == len(ids)
    assert not any(row[0].strip().startswith(tuple("=+-@")) for row in cells(folder / "a.csv"))


@PROPERTY
@given(st.floats(0.001, 0.999), st.lists(st.floats(-2e-6, 2e-6), min_size=1, max_size=9))
def test_printed_scores_agree_with_the_labels(tmp_path_factory, threshold, offsets):
    folder = tmp_path_factory.mktemp("out")
    shards = [(votes(*(("a", 0.0, threshold + offset) for offset in offsets)), None)]
    for name in ("a.jsonl", "a.parquet"):
        write(shards, folder / name, threshold)
    for row in json_lines(folder / "a.jsonl") + pq.read_table(folder / "a.parquet").to_pylist():
        assert row["labels"] == ["=joy"] * (row["scores"]["=joy"] >= threshold)


@PROPERTY
@given(st.lists(st.floats(0, 1, width=32), min_size=1, max_size=9))
def test_scores_are_printed_to_six_decimals(tmp_path_factory, probabilities):
    out = tmp_path_factory.mktemp("out") / "a.jsonl"
    write([(votes(*(("a", 1.0, probability) for probability in probabilities)), None)], out)
    assert [row["scores"]["=joy"] for row in json_lines(out)] == pytest.approx(probabilities, abs=5.01e-7)
