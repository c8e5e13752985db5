import json

import pyarrow as pa
import pytest

from pctl.shared.errors import InputError
from tests.shared.tables.saved import lines, texts
from tests.shared.tables.test_dumps import parquet

NESTED = [{"key": {"uri": "a"}, "record": {"text": "one", "langs": ["en", "cy"]}}, {"key": {"uri": "b"}, "record": {}}]
POSTS = [{"id": "a", "text": "one"}, {"id": "b", "text": "two"}]
ROWS = [("a", "one", "ok"), ("b", "two", "ok")]


def test_columns_may_be_dotted_paths(read):
    for name, content in {"a.jsonl": lines(*NESTED), "a.json": NESTED}.items():
        rows = read(name, content, text="record.text", id="key.uri", keep=("record.langs.1",))
        assert rows == [("a", "one", "ok", "cy"), ("b", "", "empty", None)]
    table = parquet(pa.Table.from_pylist(NESTED))
    assert read("a.parquet", table, text="record.text", id="key.uri") == [("a", "one", "ok"), ("b", "", "empty")]


def test_a_refusal_lists_the_paths(read):
    for columns in ({}, {"text": "record.txt"}):
        with pytest.raises(InputError, match=r"columns are: .*'record\.text'"):
            read("a.jsonl", lines(*NESTED), **columns)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("column", [None, "text", "result.rows.text", "result.rows[].text"])
def test_an_object_may_wrap_the_rows(read, indent, column):
    wrapped = {"id": "request", "tags": ["x"], "result": {"count": 2, "rows": POSTS}}
    assert read("a.json", json.dumps(wrapped, indent=indent), text=column) == ROWS


def test_a_path_may_cross_arrays(read):
    pages = [{"id": "page", "n": at, "items": [post]} for at, post in enumerate(POSTS)]
    with pytest.raises(InputError, match=r"'items\[\]\.text'"):
        read("a.jsonl", lines(*pages))
    assert read("a.jsonl", lines(*pages), text="items[].text", id="items.id") == ROWS
    assert read("a.json", pages, text="items.text", keep=("n",)) == [(*ROWS[0], "0"), (*ROWS[1], "1")]
    assert read("a.json", {"pages": pages}, text="pages.items.text") == ROWS


def test_texts_in_two_places_must_be_chosen_between(read):
    with pytest.raises(InputError, match=r"several places.*--text-column new\.text"):
        read("a.json", {"new": POSTS, "old": POSTS})


def test_objects_with_texts_of_their_own_are_the_rows(read):
    records = [post | {"replies": [{"text": "reply"}]} for post in POSTS]
    assert read("a.json", "".join(json.dumps(record, indent=1) for record in records)) == ROWS
    assert read("a.jsonl", lines(records[0])) == ROWS[:1]


def test_a_first_line_that_is_cut_off_costs_only_itself(read):
    for cut in ('{"id": "x", "text": "so', '{"id": "x", "text":', '{"id": "x", "tags": ['):
        assert read("a.jsonl", f"{cut}\n{lines(*POSTS * 3)}") == [("x", "", "damaged"), *ROWS * 3]


UNKNOWN = {
    "messages.html": ('<!DOCTYPE html>\n<html>\n<div class="text">hi</div>', "HTML.*Machine-readable JSON"),
    "page.txt": ("\n<html>\n<body>hi</body>", "HTML"),
    "page.json": ("<html>Too many requests</html>", "HTML"),
    "feed": ('<?xml version="1.0"?>\n<posts/>', "XML"),
    "data.txt": ('var posts = [\n{"text": "hi"}\n]', "JavaScript"),
    "printed.txt": ("{'id': 1, 'text': 'hi'}\n", "Python.*json.dump"),
    "list.txt": ('[\n "one",\n "two"\n]', "list of strings"),
    "dump": ("-- a table\nCREATE TABLE posts (text);", "SQL"),
}


@pytest.mark.parametrize("name", UNKNOWN)
def test_markup_and_code_are_refused_and_not_scored_line_by_line(read, name):
    content, cause = UNKNOWN[name]
    with pytest.raises(InputError, match=f"{name} is .*{cause}"):
        read(name, content)


@pytest.mark.parametrize("meme", ["<3 you", "<sarcasm> sure", "let me = happy", '["citation needed"] he said', "f(x)"])
def test_a_meme_that_looks_a_little_like_code_is_a_meme(read, meme):
    assert texts(read("a.txt", f"{meme}\nmore\n")) == [meme, "more"]


def test_a_path_may_have_one_key_twice(read):
    listing = {"data": {"children": [{"data": {"id": "q", "title": "a"}}, {"data": {"id": "r", "title": "b"}}]}}
    expected = [("q", "a", "ok"), ("r", "b", "ok")]
    for content in (listing, [listing]):
        assert read("a.json", content, text="data.children.data.title", id="data.children.data.id") == expected
    assert read("a.json", listing, text="data.title", id="data.id") == expected
    assert read("a.json", {"data": [{"data": "a"}]}, text="data.data") == [("1", "a", "ok")]
