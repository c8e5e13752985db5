import gzip

import pytest

from pctl.cli.piped import piped_rows
from pctl.shared.errors import InputError
from pctl.shared.tables.columns import Columns

ROWS = [("7", "one, two", False), ("8", "", False)]


@pytest.mark.parametrize(
    "content",
    [
        b'{"id": 7, "text": "one, two"}\n{"id": 8, "text": null}\n',
        b'[{"id": 7, "text": "one, two"}, {"id": 8}]',
        b'id,text\r\n7,"one, two"\r\n8,\r\n',
        gzip.compress(b"id\ttext\n7\tone, two\n8\t\n"),
    ],
)
def test_a_table_gives_its_ids_and_texts(content):
    assert piped_rows(content, Columns()) == ROWS


@pytest.mark.parametrize("content", [b"text,source\nhello,here\n", b"Text\nhello\n", b'{"text": "hello"}'])
def test_a_header_or_a_key_is_never_scored(content):
    assert piped_rows(content, Columns()) == [("1", "hello", False)]


def test_plain_lines_keep_their_numbers_and_commas():
    rows = piped_rows(b"Nice, post\n\n{really}\n", Columns())
    assert [row[:2] for row in rows] == [("1", "Nice, post"), ("2", ""), ("3", "{really}")]


def test_a_table_without_a_text_column_is_refused_with_the_option():
    with pytest.raises(InputError, match=r"Standard input has no text column.*--text-column"):
        piped_rows(b"id,words\n1,hello\n", Columns())
    assert piped_rows(b"id,words\n1,hello\n", Columns(text="words")) == [("1", "hello", False)]


@pytest.mark.parametrize("first", ["Comment, like and share if you agree", "Post, share, resist", "Comment!"])
def test_a_sentence_that_starts_with_a_columns_name_is_a_text(first):
    assert [row.text for row in piped_rows(f"{first}\nThey lie, and know it".encode(), Columns())] == [
        first,
        "They lie, and know it",
    ]


def test_a_header_of_unusual_names_is_refused_and_not_scored():
    with pytest.raises(InputError, match="--text-column"):
        piped_rows(b"tweet_text,user\nhello there,bob\n", Columns())
