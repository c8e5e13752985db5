"""What `pctl predict` is given on standard input."""

import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pctl.shared.errors import InputError
from pctl.shared.records.schemas import DAMAGED, GIVEN_TEXT, OK
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.dumps import read_shards
from pctl.shared.tables.formats.text import PLAIN_TEXT
from pctl.shared.tables.sources import open_sources


class PipedRow(NamedTuple):
    id: str
    text: str
    is_damaged: bool = False


def piped_rows(content: bytes, columns: Columns) -> list[PipedRow]:
    """A table in any format that a dump may have, or else a text on each line, blank lines included."""
    lines = [line.decode("utf-8-sig", "replace") for line in content.splitlines()]
    if content.strip():
        with TemporaryDirectory() as folder:
            (
                path := Path(folder, "standard input.csv" if _is_header(lines[0], columns) else "standard input")
            ).write_bytes(content)
            try:
                if (sources := open_sources(path, columns))[0].format != PLAIN_TEXT:
                    shards = read_shards(sources, replace(columns, keeps_text=True), len(content))
                    return [_row(row) for shard in shards for row in shard.to_pylist()]
            except InputError as error:
                raise InputError(str(error).replace(str(path), "Standard input")) from None
        if encoding := sources[0].encoding:
            lines = [line.decode() for line in content.decode(encoding, "replace").encode().splitlines()]
    return [PipedRow(str(number), line) for number, line in enumerate(lines, 1)]


def _is_header(line: str, columns: Columns) -> bool:
    """With no file name to go by: a list of names, and no sentence such as "Comment, like and share!"."""
    names = [name.strip('"') for name in re.split(r"[,;|\t]", line)]
    if not all(re.fullmatch(r"\w(?:[\w .-]*\w)?|", name) for name in names):
        return False
    return bool(columns.roles(names)) or (len(names) > 1 and any(re.fullmatch(r"\w+_\w+", name) for name in names))


def _row(row: dict[str, str]) -> PipedRow:
    return PipedRow(row["id"], row[GIVEN_TEXT] if row["status"] == OK else "", row["status"] == DAMAGED)
