"""Which format a file has. Content counts for more than the name: the official files are JSON arrays named .txt."""

import re

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.containers.files import File
from pctl.shared.tables.formats.delimited import Layout, find_layout, open_delimited
from pctl.shared.tables.formats.json_rows import JsonFile
from pctl.shared.tables.formats.json_stream import ASSIGNMENT, REMARK, decode
from pctl.shared.tables.formats.source import Source
from pctl.shared.tables.formats.text import TextFile, open_plain
lazy from pctl.shared.tables.formats.parquet import open_parquet
lazy from pctl.shared.tables.formats.workbook import open_workbook

_JSON = {".json", ".jsonl", ".ndjson"}
_DELIMITED = {".csv", ".tsv", ".tab"}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
SUFFIXES = {"", ".txt", ".parquet"} | _JSON | _DELIMITED | _WORKBOOKS

HTML_CURE = (
    'Export it as JSON: in Telegram Desktop choose "Machine-readable JSON", and on Facebook, Instagram and in '
    "DiscordChatExporter set the format to JSON."
)
_TABLE_CURE = "Give JSON, JSON Lines, CSV, TSV, Parquet, Excel or plain text."
_START_CHARACTERS = 1 << 16
_WIDE_HEADER = 8
"""With this many cells above rows as wide, a first line is a header even if it names no text column."""
_REMARKS = re.compile(rf"(?:\s|{REMARK})*+")
_DOCUMENT = re.compile(rf'(\[\s*)+(\{{\s*["}}]|\]\s*$)|\{{[ \t]*[\r\n]\s*"|{ASSIGNMENT}')
_OBJECT_LINE = re.compile(r'^[ \t]*\{[ \t]*"[^"\n]*"[ \t]*:', re.MULTILINE)
# What would otherwise be scored line by line: how it starts, its suffixes, what it is, and the cure.
_NOT_ROWS = (
    (r"(?is:(<!--.*?-->\s*)*<(!doctype html|html|head|body|meta|div|table)[\s>])", ".html .htm", "HTML", HTML_CURE),
    (r"<\?xml\s|<[\w:]+( [^<>]*)?>\s*<[\w:]+[\s>/]", ".xml .svg .rss", "XML", _TABLE_CURE),
    (r"((var|let|const) \w+|\w+(\.\w+)+) ?= ?[\[{]|\w+\(\s*[\[{]\s*[\"{]", ".js", "JavaScript", _TABLE_CURE),
    (r"(\[\s*)?\{\s*'[^'\n]*': ", ".py", "Python", "Write it with json.dump, not with print or str."),
    (r"""\[\s*"[^\n]*"\s*(,\s*"|\]\s*$)""", "", "a list of strings", "Give one text a line, or objects with a text."),
    (
        r"(--[^\n]*\n\s*)*(CREATE TABLE|INSERT INTO|BEGIN TRANSACTION)|-- \w+ (database )?dump",
        ".sql",
        "SQL",
        _TABLE_CURE,
    ),
    (r"\{\\rtf|%PDF-", ".rtf .pdf", "a document", _TABLE_CURE),
    (r"7z\udcbc\udcaf|Rar!\x1a", "", "a 7z or RAR archive", "Unpack it, or pack it as zip or tar."),
)


def open_format(file: File, columns: Columns) -> Source | JsonFile:
    """JSON is not a table yet, because what its rows are depends on whether it is a known export."""
    file.check_size()
    with file.open() as stream:
        magic = stream.read(4)
    if magic == b"PAR1":
        return open_parquet(file)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return open_workbook(file, columns)
    text = TextFile(file, columns.encoding)
    with text.open() as stream:
        start = stream.read(_START_CHARACTERS)
    if not start.strip():
        raise InputError(f"{file} has no rows. Export it again.")
    if json_file := _as_json(text, start[_REMARKS.match(start).end() :]):  # type: ignore[union-attr]
        return json_file
    return _open_lines(text, start, columns)


def _as_json(text: TextFile, start: str) -> JsonFile | None:
    suffix = text.file.suffix
    if suffix == ".parquet" or suffix in _WORKBOOKS:
        raise InputError(f"{text} is not the {suffix} file that its name says. Export it again, or rename it.")
    if _DOCUMENT.match(start) or (suffix == ".json" and start.startswith("[")):
        return JsonFile(text, has_lines=False)
    if _OBJECT_LINE.match(start):
        return JsonFile(text, has_lines=not _is_one_object(text, start))
    return JsonFile(text, has_lines=True) if suffix in _JSON and not start.startswith("<") else None


def _is_one_object(text: TextFile, start: str) -> bool:
    """Whether the first object runs over several lines, or is all there is. Either may be too large for a line."""
    first, _, rest = start.replace("\r", "\n").partition("\n")
    if not rest.strip():
        with text.open() as stream:
            is_long = len(stream.readline(limits.ROW_CHARACTERS)) == limits.ROW_CHARACTERS
            return is_long or not stream.read(_START_CHARACTERS).strip()
    try:
        return decode(start)[1] > len(first)
    except RecursionError:
        return False
    except ValueError as error:
        # A first line that is merely cut off breaks within the next two.
        stopped = getattr(error, "pos", 0)
        return start.count("\n", 0, stopped) > 2 or (stopped > len(first) and not _OBJECT_LINE.search(rest))


def _open_lines(text: TextFile, start: str, columns: Columns) -> Source | JsonFile:
    suffix = text.file.suffix
    blank_lines, start = start[: -len(start.lstrip())].count("\n"), start.lstrip()
    for pattern, suffixes, kind, cure in _NOT_ROWS:
        if re.match(pattern, start[:4096]) or suffix in suffixes.split():
            raise InputError(f"{text} is {kind}, which pctl does not read. {cure}")
    if suffix not in SUFFIXES and "\0" in start:
        raise InputError(f"{text} is not a table or a text. {_TABLE_CURE}")
    if suffix not in _DELIMITED and len(_OBJECT_LINE.findall(start[:8192])) > start[:8192].count("\n") / 2:
        return JsonFile(text, has_lines=True)  # Its first line is damaged.
    text = text.as_saved()
    layout = find_layout(text, columns)
    return open_delimited(text, layout) if suffix in _DELIMITED or _is_table(layout, blank_lines) else open_plain(text)


def _is_table(layout: Layout, blank_lines: int) -> bool:
    """Spreadsheets save tab-separated tables as .txt, and a compressed file may have no inner suffix."""
    header = layout.header
    is_first = header.rows_above <= blank_lines
    has_text = "text" in header.roles
    is_grid = layout.is_even and len(header.names) >= (2 if has_text else _WIDE_HEADER)
    return is_first and (len(header.roles) > 1 or (has_text and layout.separator == "\t") or is_grid)
