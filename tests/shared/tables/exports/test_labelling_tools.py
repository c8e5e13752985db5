import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.plain_text import clean_text
from pctl.shared.tables.cells import cleaned_offset
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.labelled import read_extra, read_training, read_training_with_spans
from tests.shared.tables.saved import lines, rows_of, save, zipped

LABELS = persuasion_labels()


def training(path, **columns):
    table = read_training(path, LABELS, Columns(**columns))
    return [(row["text"], row["labels"], row["unknown"]) for row in table.to_pylist()]


def annotation(*names, **more):
    return {"result": [{"to_name": "meme", "value": {"choices": list(names)}}]} | more


def test_label_studio(tmp_path):
    span = {"result": [{"to_name": "meme", "value": {"start": 2, "end": 6, "labels": ["Slogans"]}}]}
    annotations = {
        "not labelled": [],
        "cancelled": [annotation("Doubt", was_cancelled=True)],
        "none": [{"result": []}],
        "majority": [annotation("Doubt", "Smears"), annotation("Doubt"), annotation()],
        "split": [annotation("Doubt", "Smears"), annotation("Doubt")],
        "truth": [annotation("Doubt"), annotation("Smears", ground_truth=True)],
        "  span here": [span],
    }
    tasks = [
        {"data": {"meme": text}, "annotations": given, "predictions": [annotation("Bandwagon")]}
        for text, given in annotations.items()
    ]
    tasks[-1]["data"]["source"] = "web"
    path = save(tmp_path, {"a.json": tasks}) / "a.json"
    assert training(path) == [
        ("none", [], []),
        ("majority", ["Doubt"], []),
        ("split", ["Doubt"], ["Smears"]),
        ("truth", ["Smears"], []),
        ("span here", ["Slogans"], []),
    ]
    assert read_training_with_spans(path, LABELS, Columns()).spans == [[], [], [], [], [("Slogans", 0, 4)]]
    assert len(rows_of([path])) == len(tasks)


def test_an_unclear_text_key_must_be_named(tmp_path):
    path = save(tmp_path, {"a.json": [{"data": {"a": "x", "b": "y"}, "annotations": [annotation()]}]}) / "a.json"
    with pytest.raises(InputError, match=r"row 1: .*--text-column data\.a"):
        training(path)
    assert training(path, text="data.b") == [("y", [], [])]


@pytest.mark.parametrize("column", [None, "label"])
def test_prodigy_confirms_only_accepted_labels(tmp_path, column):
    tasks = [
        {"text": "yes", "label": "Doubt", "answer": "accept"},
        {"text": "no", "label": "Smears", "answer": "reject"},
        {"text": "skipped", "label": "Doubt", "answer": "ignore"},
        {"text": "discarded", "accept": ["Doubt"], "answer": "reject"},
        {"text": "discarded", "spans": [{"start": 0, "end": 2, "label": "Doubt"}], "answer": "reject"},
        {"text": "span", "spans": [{"start": 0, "end": 2, "label": "Slogans"}], "answer": "accept"},
        {"text": "chosen", "accept": [0], "options": [{"id": 0, "text": "Doubt"}], "answer": "accept"},
    ]
    path = save(tmp_path, {"a.jsonl": lines(*(task | {"_input_hash": 1} for task in tasks))}) / "a.jsonl"
    assert training(path, labels=column) == [
        ("yes", ["Doubt"], ["Smears"]),
        ("no", [], ["Doubt"]),
        ("span", ["Slogans"], []),
        ("chosen", ["Doubt"], []),
    ]
    assert list(map(len, read_extra(path, LABELS, Columns(), None).rows["unknown"].to_pylist())) == [19, 19, 0, 19]


def test_doccano_in_its_zip(tmp_path):
    files = {
        "ann.jsonl": lines({"id": 1, "data": "a\r\nb c", "label": [[3, 4, "Doubt"]]}),
        "bo.jsonl": lines({"id": 2, "text": "old", "labels": [[0, 9, "Smears"]]}),
        "cy.jsonl": lines({"id": 3, "text": "whole", "label": ["Slogans"], "Comments": []}),
    }
    path = save(tmp_path, {"a.zip": zipped(files)}) / "a.zip"
    assert training(path) == [("a\nb c", ["Doubt"], []), ("old", ["Smears"], []), ("whole", ["Slogans"], [])]
    assert read_training_with_spans(path, LABELS, Columns()).spans == [[("Doubt", 2, 3)], [("Smears", 0, 3)], []]


def test_a_span_outside_its_text_gives_only_its_label(tmp_path):
    row = {"text": "short", "labels": [{"technique": "Doubt", "start": 9, "end": 12}]}
    path = save(tmp_path, {"a.txt": [row]}) / "a.txt"
    assert training(path) == [("short", ["Doubt"], [])]
    assert read_training_with_spans(path, LABELS, Columns()).spans == [[]]


PIECES = st.lists(st.sampled_from(["a", " ", "\r\n", "\\n", "e\u0301", "\xa0", "🙂"])).map("".join)


@given(PIECES, PIECES, PIECES)
def test_a_span_marks_the_same_words_in_the_cleaned_text(before, inside, after):
    text = f"{before}[{inside}]{after}"
    start, end = cleaned_offset(text, len(before)), cleaned_offset(text, len(text) - len(after))
    assert clean_text(text)[start:end] == clean_text(f"[{inside}]")


def test_the_ptc_folder(tmp_path):
    spans = "7\tLoaded_Language\t10\t19\n7\tWhataboutism,Straw_Men,Red_Herring\t15\t17\n"
    files = {
        "train-articles/article7.txt": "\ufeffTitle\n\nA vile\nlie here\n",
        "train-articles/article8.txt": "Calm\n",
        "dev-articles/article9.txt": "Not labelled\n",
        "train-labels/article7.task2-TC.labels": spans,
        "train-labels/article8.task2-TC.labels": "",
        "train-task2-TC.labels": spans,
        "train-task1-SI.labels": "7\t10\t19\n",
    }
    rows = read_extra(save(tmp_path, files), LABELS, Columns(), None).rows.to_pylist()
    assert [(row["id"], row["text"], row["labels"], "Whataboutism" in row["unknown"]) for row in rows] == [
        ("7-0", "Title", [], False),
        ("7-2", "A vile", ["Loaded Language"], False),
        ("7-3", "lie here", ["Loaded Language"], True),
        ("8-0", "Calm", [], False),
    ]
    assert read_extra(tmp_path, LABELS, Columns(), None).spans[1:3] == [
        [("Loaded Language", 2, 6)],
        [("Loaded Language", 0, 4)],
    ]


def test_the_real_ptc_folder_gives_its_sentences(real_data):
    def sentences(name):
        rows = read_extra(real_data / "ptc" / name, LABELS, Columns(), None).rows.to_pylist()
        return [(row["id"], row["text"].lstrip("\ufeff"), set(row["labels"]), row["unknown"]) for row in rows]

    assert sentences("datasets") == sentences("sentences.jsonl")


def test_the_samples_of_each_tool(real_data):
    folder = real_data / "exports" / "labelled"
    for name, expected in json.loads((folder / "expected.json").read_bytes()).items():
        assert [{"text": text, "labels": sorted(names)} for text, names, _ in training(folder / name)] == expected


def test_labelled_exports_that_a_script_has_rewritten(tmp_path):
    answers = [{"text": answer, "answer": answer, "label": "Doubt"} for answer in ("accept", "reject", "ignore")]
    nulls = {"text": "a", "_task_hash": 1, "answer": "accept", "accept": ["Doubt"], "options": None, "spans": None}
    doccano = [{"id": 1, "text": "a", "label": label, "Comments": []} for label in (["Doubt"], "Smears")]
    save(tmp_path, {"a.jsonl": lines(*answers), "b.jsonl": lines(nulls), "c.jsonl": lines(*doccano)})
    assert training(tmp_path / "a.jsonl") == [("accept", ["Doubt"], []), ("reject", [], [])]
    assert training(tmp_path / "b.jsonl") == [("a", ["Doubt"], [])]
    assert training(tmp_path / "c.jsonl") == [("a", ["Doubt"], []), ("a", ["Smears"], [])]
