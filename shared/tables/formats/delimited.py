"""CSV and TSV. The standard library's parser is the one that lets a damaged row keep its place among the others."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.cells import without_guard
from pctl.shared.tables.columns import Columns, Header
from pctl.shared.tables.formats.grid import TITLE_ROWS, HeaderRow, find_header
from pctl.shared.tables.formats.source import ABSENT, Row, Source
from pctl.shared.tables.formats.text import NOT_UTF8, has_bad_bytes, read_lines
from pctl.shared.tables.schemas import TRAINING

# No text has the first, which is for a file of one column: there a comma is part of the text.
_SEPARATORS = ("\x1f", ",", "\t", ";", "|")
_REREAD_LINES = 1_000_000
"""Each open quote has the lines below it read again, which without a bound could take quadratic time."""


def open_delimited(path: Path, columns: Columns) -> Source:
    """The separator is the one under which the header makes the most sense."""
    top = [line[:100_000] for _, line in islice(read_lines(path), TITLE_ROWS)]
    csv.field_size_limit(limits.ROW_CHARACTERS)
    headers = {
        separator: find_header(
            [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in top], columns
        )
        for separator in _SEPARATORS
    }
    separator = max(headers, key=lambda separator: headers[separator].likelihood())
    header = headers[separator]
    return Source(Header(path, header.names), "line", lambda names: _rows(path, separator, header, names))


def _rows(path: Path, separator: str, header: HeaderRow, names: Sequence[str]) -> Iterator[Row]:
    places = [header.names.index(name) for name in names]
    width = max(at + 1 for at, name in enumerate(header.names) if name or at in places)
    is_ours = header.names[:3] == ["id", "labels", "status"] or header.names == TRAINING.names
    for number, cells in _records(path, separator, header.rows_above + 1):
        joined = "".join(cells)
        # The header comes again where files were joined, and a code fence ends a table that was copied from a page.
        if joined.strip() in ("", "```") or (width > 1 and cells == header.names):
            continue
        if is_ours:
            cells = list(map(without_guard, cells))
        if len(cells) == width or (len(cells) > width and not "".join(cells[len(header.names) :]).strip()):
            yield number, [cells[at] for at in places], NOT_UTF8 if has_bad_bytes(joined) else None
        else:
            # Only the first cell cannot have shifted.
            values = [cells[0] if at == 0 and len(cells) > 1 else ABSENT for at in places]
            yield (
                number,
                values,
                f"it has {len(cells)} cells and the header has {width} (a text with {separator!r} needs quotes)",
            )


def _records(path: Path, separator: str, skip: int) -> Iterator[tuple[int, list[str]]]:
    """Each record and its first line's number. A stray quote is text, and does not swallow the lines below it."""
    lines = islice(read_lines(path), skip, None)
    taken: list[tuple[int, str]] = []
    again: deque[tuple[int, str]] = deque()
    reread = 0

    def feed() -> Iterator[str]:
        size = 0
        while line := again.popleft() if again else next(lines, None):
            size = len(line[1]) + (size if taken else 0)
            taken.append(line)
            if size > limits.ROW_CHARACTERS:
                raise limits.row_too_long(path, taken[0][0])
            yield line[1]

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True):
                yield taken[0][0], cells
                taken.clear()
            return
        except csv.Error:
            (number, first), *rest = taken
            taken.clear()
            again.extendleft(reversed(rest))
            reread += len(rest)
            if reread > _REREAD_LINES + 10 * number:
                raise InputError(f"{path}, line {number}: too many quotes are left open. Export it again.") from None
            yield number, _split_loosely(first, separator)


def _split_loosely(line: str, separator: str) -> list[str]:
    """A line with a stray quote. Cells that are quoted as a whole lose their quotes, and other quotes are text."""
    cells = [cell.strip() for cell in line.split(separator)]
    return [cell[1:-1] if cell.count('"') == 2 and cell[0] == cell[-1] == '"' else cell for cell in cells]
