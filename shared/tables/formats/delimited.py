"""CSV and TSV. The standard library's parser is the one that lets a damaged row keep its place among the others."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pctl.shared.errors import InputError
from pctl.shared.records.schemas import TRAINING
from pctl.shared.tables import limits
from pctl.shared.tables.cells import without_guard
from pctl.shared.tables.columns import Columns, Header
from pctl.shared.tables.formats.grid import TITLE_ROWS, HeaderRow, find_header
from pctl.shared.tables.formats.source import ABSENT, Row, Source
from pctl.shared.tables.formats.text import NOT_UTF8, TextFile, has_bad_bytes

# No text has the first, which is for a file of one column: there a comma is part of the text.
_SEPARATORS = ("\x1f", ",", "\t", ";", "|")
_REREAD_LINES = 1_000_000
"""Each open quote has the lines below it read again, which without a bound could take quadratic time."""

Line = tuple[int, str]


class Layout(NamedTuple):
    separator: str
    header: HeaderRow
    lines_above_rows: int
    is_even: bool
    """Whether most of the first rows are as wide as the header, and no space follows its separators as in prose."""


def find_layout(text: TextFile, columns: Columns) -> Layout:
    """The separator is the one under which the header makes the most sense."""
    top = [(number, line[:100_000]) for number, line in islice(text.lines(), 4 * TITLE_ROWS)]
    csv.field_size_limit(limits.ROW_CHARACTERS)

    def layout(separator: str) -> Layout:
        records = list(islice(_records(text, iter(top), separator), TITLE_ROWS + 1))
        header = find_header([cells for _, cells in records[:TITLE_ROWS]], columns)
        below = records[header.rows_above + 1 :]
        fits = [len(cells) == len(header.names) for _, cells in below if cells]
        above = below[0][0] - 1 if below else len(top)
        is_prose = any(f"{separator} " in line for _, line in top[:above])
        return Layout(separator, header, above, 2 * sum(fits) > len(fits) and not is_prose)

    return max(map(layout, _SEPARATORS), key=lambda layout: layout.header.likelihood())


def open_delimited(text: TextFile, layout: Layout) -> Source:
    kind = "TSV" if layout.separator == "\t" else "CSV"
    header = Header(text.file, layout.header.names)
    return Source(header, kind, "line", lambda names: _rows(text, layout, names), encoding=text.encoding)


def _rows(text: TextFile, layout: Layout, names: Sequence[str]) -> Iterator[Row]:
    separator, header = layout.separator, layout.header
    places = [header.names.index(name) for name in names]
    width = max(at + 1 for at, name in enumerate(header.names) if name or at in places)
    is_ours = header.names[:3] == ["id", "labels", "status"] or header.names == TRAINING.names
    lines = islice(text.lines(), layout.lines_above_rows, None)
    records = _records(text, lines, separator, tabs=width - 1 if separator == "\t" and not is_ours else 0)
    for number, cells in _with_empty_rows(text, records) if width == 1 else records:
        joined = "".join(cells)
        # The header comes again where files were joined, and a code fence ends a table that was copied from a page.
        if (content := joined.strip()) == "```" or (width > 1 and (not content or cells == header.names)):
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


def _with_empty_rows(text: TextFile, records: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """In a file of one column, a blank line is a row with an empty text, unless no row follows it."""
    with text.open() as stream:
        # Python's csv module ends each line twice on Windows, unless the file was opened with `newline=""`.
        step = 2 if "\r\r\n" in stream.read(1 << 16) else 1
    first_blank = None
    for number, cells in records:
        if not cells:
            first_blank = first_blank or number
            continue
        yield from ((blank, [""]) for blank in range((first_blank or number) + step - 1, number, step))
        first_blank = None
        yield number, cells


def _records(text: TextFile, lines: Iterator[Line], separator: str, tabs: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each record and its first line's number. A stray quote is text, and does not swallow the lines below it.

    `tabs` is how many a row has, if the file is a TSV.
    """
    taken: list[Line] = []
    again: deque[Line] = deque()
    reread = 0

    def feed() -> Iterator[str]:
        size = 0
        while line := again.popleft() if again else next(lines, None):
            size = len(line[1]) + (size if taken else 0)
            taken.append(line)
            if size > limits.ROW_CHARACTERS:
                raise limits.row_too_long(text, taken[0][0])
            yield line[1]

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True):
                if tabs and len(taken) > 1 and _are_rows(taken, tabs):
                    raise csv.Error
                yield taken[0][0], cells
                taken.clear()
            return
        except csv.Error:
            (number, first), *rest = taken
            taken.clear()
            again.extendleft(reversed(rest))
            reread += len(rest)
            if reread > _REREAD_LINES + 10 * number:
                raise InputError(f"{text}, line {number}: too many quotes are left open. Export it again.") from None
            yield number, _split_loosely(first, separator)


def _are_rows(lines: list[Line], tabs: int) -> bool:
    """Whether the lines that a pair of quotes spans are rows of their own. Most programs write TSV without quoting.

    They are if the first and most of the others have a row's tabs, and begin with an id as the first does.
    """
    (_, first), *rest = (line for line in lines if line[1].strip("\r\n"))
    start = r"[^\t]*\d" if re.match(r'[^\t"]*\d', first) else ""
    rows = sum(line.count("\t") == tabs and bool(re.match(start, line)) for _, line in rest)
    return first.count("\t") == tabs and 2 * rows > len(rest)


def _split_loosely(line: str, separator: str) -> list[str]:
    """A line with a stray quote. Cells that are quoted as a whole lose their quotes, and other quotes are text."""
    cells = [cell.strip() for cell in line.split(separator)]
    return [cell[1:-1] if cell.count('"') == 2 and cell[0] == cell[-1] == '"' else cell for cell in cells]
