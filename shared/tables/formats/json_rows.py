"""JSON Lines, and JSON arrays of any size.

The standard library's parser is the one that takes half an emoji and a raw control character as text, and that hands
over a number as it was written.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.cells import WrittenFloat
from pctl.shared.tables.columns import Header, name_key
from pctl.shared.tables.formats.source import ABSENT, Row, Source
from pctl.shared.tables.formats.text import NOT_UTF8, has_bad_bytes, open_text, read_lines

Record = tuple[int, dict[str, Any], str | None]

HEADER_ROWS = 1000
"""The keys of this many rows are a file's columns."""
REMARK = r"(?://[^\[\]\n]*\n|```\w*(?:\s|\Z))"
"""A comment, or the code fence that comes along when JSON is copied from a page."""
_BLOCK = 1 << 20
_NOT_AN_OBJECT = "it is not one whole JSON object"
_PUNCTUATION = re.compile(rf"(?:[\s,\[\]\ufeff]+|{REMARK})*+")
_LEADING_ID = re.compile(r'\s*\{\s*"(\w+)"\s*:\s*(?:"([^"\\]*)"|(\d+))\s*,')
_decode = json.JSONDecoder(parse_float=WrittenFloat, strict=False).raw_decode


def open_json_lines(path: Path) -> Source:
    return _source(path, "line", _line_records)


def open_json_array(path: Path) -> Source:
    return _source(path, "row", _array_records)


def _source(path: Path, unit: str, records: Callable[[Path], Iterator[Record]]) -> Source:
    def rows(names: Sequence[str]) -> Iterator[Row]:
        for number, record, problem in records(path):
            try:
                values = [record[name] for name in names]
            except KeyError:
                respelled = {name_key(key): value for key, value in record.items()}
                values = [record.get(name, respelled.get(name_key(name), ABSENT)) for name in names]
            yield number, values, problem

    columns: dict[str, None] = {}
    first_problem = ""
    for number, record, problem in islice(records(path), HEADER_ROWS):
        if problem is None or problem == NOT_UTF8:
            columns |= dict.fromkeys(_new_columns(record, columns))
        first_problem = first_problem or (f": {unit} {number} is damaged, as {problem}" if problem else "")
    if not columns:
        raise InputError(f"{path} has no readable rows{first_problem}. Each row must be an object with its text in it.")
    return Source(Header(path, list(columns)), unit, rows)


def _new_columns(record: dict[str, Any], columns: dict[str, None]) -> list[str]:
    """`Text` in one row and `text` in another are one column."""
    if record.keys() <= columns.keys():
        return []
    known = set(map(name_key, columns))
    return [key for key in record if name_key(key) not in known]


def _line_records(path: Path) -> Iterator[Record]:
    for number, line in read_lines(path):
        # Files that were joined with `cat` have a byte-order mark at each seam.
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            record, end = _decode(line)
        except ValueError:
            record, end = None, 0
        except RecursionError:
            raise limits.too_deep(path, number) from None
        if _is_too_deep(record, line):
            raise limits.too_deep(path, number)
        if isinstance(record, dict) and line[end:] in ("", ","):
            yield number, record, NOT_UTF8 if has_bad_bytes(line) else None
        elif not re.fullmatch(REMARK, line + "\n"):
            start = _LEADING_ID.match(line)
            yield number, {start[1]: start[2] or start[3]} if start else {}, _NOT_AN_OBJECT


def _array_records(path: Path) -> Iterator[Record]:
    for number, (record, written) in enumerate(_array_items(path), 1):
        if isinstance(record, dict):
            yield number, record, NOT_UTF8 if has_bad_bytes(written) else None
        else:
            yield number, {}, _NOT_AN_OBJECT


def _array_items(path: Path) -> Iterator[tuple[Any, str]]:
    """Each item and its source, with one block in memory. Arrays or objects that follow one another count as one."""
    with open_text(path) as file:
        block, at, lines_before, open_arrays, more = "", 0, 1, 0, True

        def line(offset: int) -> int:
            return lines_before + block.count("\n", 0, offset)

        while True:
            punctuation = _PUNCTUATION.match(block, at)[0]  # type: ignore[index]
            open_arrays += punctuation.count("[") - punctuation.count("]")
            at += len(punctuation)
            if open_arrays > limits.NESTING:
                raise limits.too_deep(path, line(at))
            if not more and at == len(block):
                break
            item, end = _next_item(path, block, at, more, line)
            if end is None:
                lines_before, block, at = line(at), block[at:], 0
                # Doubling keeps a long row from being parsed once for every block of it.
                addition = file.read(max(_BLOCK, len(block)))
                block, more = block + addition, bool(addition)
                continue
            yield item, block[at:end]
            at = end
    if open_arrays:
        raise InputError(f"{path} ends before its JSON array does, so rows may be missing. Export it again.")


def _next_item(path: Path, block: str, at: int, more: bool, line: Callable[[int], int]) -> tuple[Any, int | None]:
    """The item at `at` and where it ends, or None for the end if it may go on in the next block."""
    try:
        item, end = _decode(block, at)
    except RecursionError:
        raise limits.too_deep(path, line(at)) from None
    except ValueError as error:
        stopped = getattr(error, "pos", at)
        # A cut shows at the start of its string, or within a word or an escape of the block's end.
        if not more or not (str(error).startswith("Unterminated string") or stopped > len(block) - 16):
            raise InputError(
                f"{path}, line {line(stopped)}: the JSON is broken or cut off, so its rows cannot be told apart. "
                "Mend it, or export it as JSON Lines."
            ) from None
        item, end = None, len(block)
    if end - at > limits.ROW_CHARACTERS:
        raise limits.row_too_long(path, line(at))
    if _is_too_deep(item, block[at:end]):
        raise limits.too_deep(path, line(at))
    return item, None if more and end == len(block) else end


def _is_too_deep(value: Any, written: str) -> bool:
    if len(written) <= 2 * limits.NESTING or written.count("[") + written.count("{") <= limits.NESTING:
        return False
    level = [value]
    for _ in range(limits.NESTING):
        inside = (part.values() if isinstance(part, dict) else part for part in level if isinstance(part, dict | list))
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    return bool(level)
