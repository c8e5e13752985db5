import csv
import gzip
import io
import json
import random

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.errors import InputError
from pctl.shared.plain_text import clean_text
from pctl.shared.records.schemas import SHARD
from pctl.shared.tables import dumps, limits
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.dumps import read_dump
from pctl.shared.tables.formats import json_stream
from tests.shared.tables.saved import rows_of

ROWS = [("00051", 'Tea, "not" coffee', "ok"), ("7", "Two\nlines, café 🙂", "ok"), ("7", "", "empty")]
RECORDS = [{"id": id_, "text": text} for id_, text, _ in ROWS]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def delimited(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


GRID = [("id", "text"), *(row[:2] for row in ROWS)]
CSV = delimited(GRID)


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


SAVED = {
    "lines.jsonl": LINES,
    "lines.txt": LINES,
    "lines-windows.JSONL": "\ufeff" + LINES.replace("\n", "\r\n  \r\n"),
    "lines-powershell.jsonl": LINES.encode("utf-16"),
    "lines-mixed-case.jsonl": LINES.replace('"text"', '"Text"', 1),
    "lines-after-a-crash.jsonl": LINES.replace("\n{", "\n\0\0\0{"),
    "lines-copied.jsonl": f"```json\n// exported today\n{LINES}```",
    "lines.jsonl.gz": gzip.compress(LINES[:30].encode()) + gzip.compress(LINES[30:].encode()),
    "lines.jsonl.zst": pa.compress(LINES.encode(), "zstd", asbytes=True),
    "array.json": json.dumps(RECORDS),
    "array-copied.json": f"```json\n// exported today\n{json.dumps(RECORDS)[:-1]},]\n```",
    "objects-from-jq.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "official.txt": json.dumps(RECORDS, indent=4).replace("Two\\n", "Two\\\\n"),
    "plain.csv": CSV,
    "compressed.csv.gz": gzip.compress(CSV.encode()),
    "semicolons.csv": "\ufeffsep=;\r\n" + delimited(GRID, delimiter=";"),
    "tabs.tsv": delimited(GRID, delimiter="\t"),
    "excel-unicode.txt": delimited(GRID, delimiter="\t").encode("utf-16"),
    "old-mac.csv": delimited(GRID, lineterminator="\r", quoting=csv.QUOTE_ALL).replace("\n", "\r"),
    "titled.csv": "Memes, March\n,\n# Source: us\n" + CSV + ",\n\n",
    "worded.csv": CSV.replace("id,text", "Meme ID, Meme Text ").replace(',"', ', "'),
    "joined.csv": delimited([*GRID[:2], GRID[0], *GRID[2:]]),
    "trailing-separator.csv": delimited((*row, "") for row in GRID),
    "decomposed.csv": CSV.replace("é", "e\u0301").replace("Tea, ", "Tea,\xa0"),
    "table.parquet": parquet(pa.Table.from_pylist(RECORDS)),
    "book.xlsx": workbook(Notes=[["Read me"]], Blank=[], Memes=[["Title"], [], *([None, *row] for row in GRID)]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_gives_the_same_rows_however_it_was_saved(read, name):
    assert read(name, SAVED[name]) == ROWS


def test_plain_text_is_one_meme_a_line(read):
    memes = ["Post, comment, share", "[deleted]", '{"so": what']
    assert read("memes.txt", "\r\n\r\n".join(memes)) == [(str(at), text, "ok") for at, text in enumerate(memes, 1)]


def test_commas_are_text_in_a_file_of_one_column(read):
    content = 'My memes\n\ntext\nWell, well\n"like\ncomment, post"\n'
    assert read("a.csv", content) == [("1", "Well, well", "ok"), ("2", "like\ncomment, post", "ok")]


def test_ids_stay_as_written(read):
    ids = ["1e5", "1.10", "123456789012345678901234567890", '"007"', '" a "', "null"]
    rows = read("a.jsonl", "\n".join(f'{{"id": {id_}, "text": "x"}}' for id_ in ids))
    assert [row[0] for row in rows] == ["1e5", "1.10", "123456789012345678901234567890", "007", " a ", "6"]


def test_numbers_in_a_sheet_have_no_point(read):
    assert read("a.xlsx", workbook(A=[["id", "text"], [51, 2024]])) == [("51", "2024", "ok")]


def test_damaged_lines_keep_their_place_and_their_id(read, caplog):
    good = b'{"id": "g", "text": "fine"}\n'
    bad = [b'{"id": "cut", "text": "so', b"[1]", b'{"id": "b", "text": "\xff"}', b'{"id": "l", "text": ["x"]}']
    rows = read("a.jsonl", b"".join(line + b"\n" + good for line in bad))
    assert rows[::2] == [(id_, "", "damaged") for id_ in ("cut", "3", "b", "l")]
    assert rows[1::2] == [("g", "fine", "ok")] * 4
    assert "line 1, as it is not one whole JSON object" in caplog.text


def test_a_stray_quote_or_comma_costs_no_other_row(read):
    rows = read("a.csv", 'id,text\n1,"open\n2,plain\n3,"a, b"\n4,too, many\n5,"Hi" she said\n6,"open again\n7,end\n')
    texts = ['"open', "plain", "a, b", "", '"Hi" she said', '"open again', "end"]
    assert rows == [(str(at), text, "ok" if text else "damaged") for at, text in enumerate(texts, 1)]


def test_half_an_emoji_and_control_characters_are_text(read):
    assert read("a.jsonl", '{"text": "a\\ud83d b\\u0000 \x1b[0m\u2028<s>"}') == [
        ("1", "a\ufffd b\0 \x1b[0m\u2028<s>", "ok")
    ]


def test_null_missing_and_blank_texts_are_empty(read):
    rows = read("a.json", '[{"text": null}, {}, {"text": " \\\\n "}, {"text": NaN}]')
    assert [row[2] for row in rows] == ["empty"] * 4


def test_columns_can_be_named_and_kept(read):
    content = '{"key": 1, "words": " hi", "text": "other", "meta": {"a": [1.5, true]}}\n{"key": 2, "words": "yo"}'
    rows = read("a.jsonl", content, text="WORDS", id="key", keep=("meta", "text", "words", "meta"))
    assert rows == [("1", "hi", "ok", '{"a": [1.5, true]}', "other", " hi"), ("2", "yo", "ok", None, None, "yo")]


def test_parquet_values_of_any_type_can_be_kept(read):
    table = pa.table({"id": [3.0], "text": [b"hi"], "at": pa.array([1], pa.timestamp("ns"))})
    assert read("a.parquet", parquet(table), keep=("at",)) == [("3", "hi", "ok", "1970-01-01 00:00:00.000000001")]


def test_folders_are_read_in_order_and_positions_run_on(tmp_path, caplog):
    (tmp_path / "b").mkdir()
    files = {"b/1.txt": "three", "a.csv": "text\none\ntwo", "_SUCCESS": "", ".a.crc": "x", "README": "x", "a.png": "x"}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert rows_of([tmp_path]) == [("1", "one", "ok"), ("2", "two", "ok"), ("3", "three", "ok")]
    assert "a.png" in caplog.text


def test_appending_leaves_full_shards_equal_and_long_texts_cut_a_shard_early(tmp_path, monkeypatch):
    monkeypatch.setattr(dumps, "SHARD_CHARACTERS", 100)
    path = tmp_path / "a.txt"
    path.write_text("a\nb\nc\n" + "long" * 30 + "\nd\n")
    before = list(read_dump([path], Columns(), 3))
    path.write_text(path.read_text() + "e\nf\ng\n")
    after = list(read_dump([path], Columns(), 3))
    assert [len(shard) for shard in after] == [3, 1, 3, 1]
    assert after[:2] == before[:2]
    assert after[0].schema == SHARD


DEEP = '{"text": "x", "a": ' + "[" * limits.NESTING + "]" * limits.NESTING + "}"
REFUSED = {
    "empty.csv": ("", "has no rows"),
    "header.csv": ("id,text\n", "has no rows"),
    "empty.json": ("[]", "no readable rows"),
    "unknown.csv": ("a;kind\n1;text\n2;image\n", "no text column. Its columns are: 'a', 'kind'"),
    "unclear.csv": ("caption,body\na,b\n", "several columns that could hold the text.*'caption', 'body'"),
    "twice.csv": ("text,Text\na,b\n", "several columns"),
    "junk.txt": (random.Random(0).randbytes(5000), "--encoding"),
    "junk.png": (b"\x89PNG\r\n\x1a\n\0\0\0", "not a table"),
    "legacy.csv": ("text\nПривет\n".encode("cp1251"), "--encoding cp1251"),  # noqa: RUF001
    "mostly.jsonl": (LINES + "oops\n" * 5000, "997 of its first 1,000 rows"),
    "cut.json": (json.dumps(RECORDS)[:-1], "rows may be missing"),
    "broken.json": ('[\n{"text": "a"},\n{"text" "b"}]', "line 3: the JSON is broken"),
    "cut.jsonl.gz": (gzip.compress(LINES.encode() * 50)[:-20], "cannot be read"),
    "cut.parquet": (SAVED["table.parquet"][:-20], "cannot be read"),
    "cut.xlsx": (SAVED["book.xlsx"][:-200], "not a readable workbook"),
    "misnamed.parquet": (CSV, "not the .parquet file"),
    "sheets.xlsx": (workbook(A=GRID, B=GRID), "sheets 'A', 'B'"),
    "deep.jsonl": (DEEP, "line 1.*100 levels"),
    "deep.json": (f"[{DEEP}]", "100 levels"),
    "deeper.jsonl": ('{"a":' * 100_000, "100 levels"),
    "brackets.json": ("[" * 100_000, "100 levels"),
    "text.txt": ("a\n" + "b" * (limits.TEXT_CHARACTERS + 1), "line 2: the text passes the limit"),
    "quotes.csv": ("id,text\n" + 'x","y\n' * 20_000, "too many quotes"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(read, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [("a.jsonl", '{"text": "', "x"), ("a.json", '[{"text": "', "x"), ("a.csv", 'text\n"', "x" * 999 + "\n")],
    ids=["lines", "array", "csv"],
)
def test_an_endless_row_is_refused(read, name, start, filler):
    with pytest.raises(InputError, match="passes the limit of 16,000,000"):
        read(name, start + filler * (limits.ROW_CHARACTERS // len(filler) + 1))


def test_nesting_up_to_the_limit_is_read(read):
    assert read("a.jsonl", DEEP.replace("[]", '"[[[[[[[[[["')) == [("1", "x", "ok")]


def test_a_missing_file_is_refused_before_any_shard(tmp_path):
    (tmp_path / "a.txt").write_text("a\nb\n")
    with pytest.raises(InputError, match=r"b\.txt does not exist"):
        next(read_dump([tmp_path / "a.txt", tmp_path / "b.txt"], Columns(), 1))


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.lists(st.text(st.sampled_from("ab ,;\t\"'\\n\r\n[]{}/`é🙂\0")), min_size=1, max_size=6), st.integers(1, 40))
def test_any_texts_come_back_from_any_format_wherever_a_block_ends(tmp_path_factory, texts, block):
    records = [{"id": f"r{at}", "text": text, "n": [-1.5e10, True, None]} for at, text in enumerate(texts)]
    grid = [("id", "text"), *((record["id"], record["text"]) for record in records)]
    files = {
        "a.json": json.dumps(records, indent=1),
        "a.jsonl": "\n".join(json.dumps(record, ensure_ascii=False) for record in records),
        "a.csv": delimited(grid),
        "a.tsv": delimited(grid, delimiter="\t"),
    }
    expected = [(id_, clean_text(text), "ok" if clean_text(text) else "empty") for id_, text in grid[1:]]
    folder = tmp_path_factory.mktemp("dump")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_BLOCK", block)
        patch.setattr(json_stream, "_LOOKAHEAD", 32)
        for name, content in files.items():
            (folder / name).write_bytes(content.encode())
            assert rows_of([folder / name]) == expected, name
