"""Which format a file has. Content counts for more than the name: the official files are JSON arrays named .txt."""

import re
from pathlib import Path

from pctl.shared.errors import InputError
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.formats.delimited import open_delimited
from pctl.shared.tables.formats.json_rows import REMARK, open_json_array, open_json_lines
from pctl.shared.tables.formats.source import Source
from pctl.shared.tables.formats.text import open_bytes, open_plain, open_text
lazy from pctl.shared.tables.formats.parquet import open_parquet
lazy from pctl.shared.tables.formats.workbook import open_workbook

_JSON = {".json", ".jsonl", ".ndjson"}
_DELIMITED = {".csv", ".tsv", ".tab"}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
SUFFIXES = {"", ".txt", ".parquet"} | _JSON | _DELIMITED | _WORKBOOKS

_ARRAY = re.compile(rf'(?:\s|{REMARK})*+(\[\s*(\{{\s*["}}]|\]\s*$)|\{{[ \t]*[\r\n]\s*")')
_OBJECT_LINE = re.compile(r'^[ \t]*\{[ \t]*"[^"\n]*"[ \t]*:', re.MULTILINE)


def format_suffix(path: Path) -> str:
    return Path(re.sub(r"\.(gz|gzip|zst|zstd)$", "", path.name.lower())).suffix


def open_source(path: Path, columns: Columns) -> Source:
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    with open_bytes(path) as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return open_parquet(path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return open_workbook(path, columns)
    return _open_text_format(path, columns)


def _open_text_format(path: Path, columns: Columns) -> Source:
    with open_text(path) as file:
        start = file.read(1 << 16)
    suffix = format_suffix(path)
    if not start.strip():
        raise InputError(f"{path} has no rows. Export it again.")
    if suffix == ".parquet" or suffix in _WORKBOOKS:
        raise InputError(f"{path} is not the {suffix} file that its name says. Export it again, or rename it.")
    if _ARRAY.match(start) or (suffix == ".json" and start.lstrip().startswith("[")):
        return open_json_array(path)
    if suffix in _JSON or _OBJECT_LINE.match(start.lstrip()):
        return open_json_lines(path)
    if suffix in _DELIMITED or _has_header(start.lstrip().splitlines()[0], columns):
        return open_delimited(path, columns)
    if len(_OBJECT_LINE.findall(start[:8192])) > start[:8192].count("\n") / 2:
        return open_json_lines(path)  # Its first line is damaged.
    if suffix not in SUFFIXES and "\0" in start:
        raise InputError(f"{path} is not a table or a text. Give JSON, JSON Lines, CSV, TSV, Parquet, Excel or text.")
    return open_plain(path)


def _has_header(line: str, columns: Columns) -> bool:
    """Spreadsheets save tab-separated tables as .txt."""
    roles = columns.roles(re.split(r"[\t,;]", line))
    return len(roles) > 1 or ("text" in roles and "\t" in line)
