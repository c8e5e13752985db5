"""A dump, as people have it, streamed into shards. Every row comes back in its place."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from pctl.shared.errors import InputError
from pctl.shared.plain_text import clean_text
from pctl.shared.records.schemas import DAMAGED, EMPTY, GIVEN_TEXT, OK, SHARD
from pctl.shared.tables import limits
from pctl.shared.tables.cells import as_string
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.formats.source import ABSENT, Source
from pctl.shared.tables.sources import open_sources

SHARD_CHARACTERS = 64_000_000
KEPT_PREFIX = "kept:"
"""Sets a kept `id`, `text` or `status` apart from the shard's own. `write_results` takes it off again."""
NOT_A_TEXT = "its text is a list or an object (--text-column takes a dotted path into it)"
_ROWS_TO_JUDGE = 1000
_CAUSES_TO_NAME = 3
_log = logging.getLogger(__name__)

DumpRow = tuple[str | None, ...]


def read_dump(paths: Sequence[Path], columns: Columns, shard_rows: int) -> Iterator[pa.Table]:
    """Tables with the columns of SHARD and then the kept ones. Where they are cut depends on the rows alone."""
    yield from read_shards([source for path in paths for source in open_sources(path, columns)], columns, shard_rows)


def read_shards(sources: Sequence[Source], columns: Columns, shard_rows: int) -> Iterator[pa.Table]:
    keep = [KEPT_PREFIX + name if name in SHARD.names else name for name in dict.fromkeys(columns.keep)]
    keep += [GIVEN_TEXT] * columns.keeps_text
    names = SHARD.names + keep
    # Each file's columns are checked first, so that a mistake in the last is not found after all the others are read.
    for source in sources:
        chosen_columns(source, columns)
    rows: list[DumpRow] = []
    position = size = 0
    for source in sources:
        for row in file_rows(source, columns, position):
            rows.append(row)
            position += 1
            size += len(row[0] or "") + len(row[1] or "") + (sum(len(cell or "") for cell in row[3:]) if keep else 0)
            if len(rows) == shard_rows or size >= SHARD_CHARACTERS:
                yield _table(rows, names)
                rows, size = [], 0
    if not position:
        raise no_posts(sources[0])
    if rows:
        yield _table(rows, names)


def no_posts(source: Source) -> InputError:
    return InputError(f"{source.file} has no posts. Check that it is the right file of the export.")


def row_id(value: Any, position: int) -> str:
    if type(value) is int:
        return str(value)
    written = None if value is ABSENT else as_string(value)
    return written if written and not written.isspace() else str(position)


def row_text(value: Any, source: Source, number: int) -> str | None:
    """The text, or None if the value is a list or an object."""
    if type(value) is str and value.isascii():
        text = value
    elif isinstance(value, (list, dict)):
        return None
    else:
        text = "" if value is ABSENT else as_string(value) or ""
    if len(text) > limits.TEXT_CHARACTERS:
        raise InputError(
            f"{source.where(number)}: the text passes the limit of {limits.TEXT_CHARACTERS:,} characters. Shorten it."
        )
    return clean_text(text)


def chosen_columns(source: Source, columns: Columns) -> tuple[str | None, list[str]]:
    """The id's column, then the text's and the kept ones."""
    header = source.header
    text = header.require("text", columns.text)
    return header.find("id", columns.id), [
        text,
        *map(header.named, dict.fromkeys(columns.keep)),
        *[text] * columns.keeps_text,
    ]


def file_rows(source: Source, columns: Columns, rows_before: int) -> Iterator[DumpRow]:
    """Each row's id, text and status, and then its kept cells."""
    id_column, others = chosen_columns(source, columns)
    count = damaged = 0
    causes: dict[str, str] = {}  # The first row with each.
    for count, (number, values, problem) in enumerate(source.rows([*others, id_column] if id_column else others), 1):
        identifier = row_id(values.pop() if id_column else None, rows_before + count)
        text = None if problem else row_text(values[0], source, number)
        if text is None:
            damaged += 1
            if len(causes) < _CAUSES_TO_NAME:
                causes.setdefault(problem or NOT_A_TEXT, f"{source.unit} {number}")
            if count >= _ROWS_TO_JUDGE and 2 * damaged > count:
                break
        row = (identifier, text or "", OK if text else DAMAGED if text is None else EMPTY)
        yield (*row, *(None if cell is ABSENT else as_string(cell) for cell in values[1:])) if len(others) > 1 else row
    path = source.file
    first_damage = "; then ".join(f"{where}, as {cause}" for cause, where in causes.items())
    if not count and not source.export:  # One chat or page of many may well have no posts.
        raise InputError(f"{path} has no rows. Export it again.")
    if 2 * damaged > count:
        raise InputError(
            f"{path} is mostly unreadable: {damaged:,} of its first {count:,} rows are damaged. "
            f"The first is {first_damage}. Mend the file, or export it again."
        )
    if damaged:
        _log.warning("%s has damaged rows (%d). The first is %s.", path, damaged, first_damage)


def _table(rows: list[DumpRow], names: list[str]) -> pa.Table:
    return pa.table([pa.array([row[at] for row in rows], pa.string()) for at in range(len(names))], names=names)
