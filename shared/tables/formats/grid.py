"""Finding the header among the first rows of a CSV file or a sheet, which may start with a title."""

from collections.abc import Sequence
from typing import NamedTuple

from pctl.shared.tables.columns import Columns, name_key

TITLE_ROWS = 50


class HeaderRow(NamedTuple):
    """The greater of two is the likelier header."""

    known_names: int
    width: int
    rows_above: int
    names: list[str]


def find_header(rows: Sequence[Sequence[str]], columns: Columns) -> HeaderRow:
    """The first row with the most known column names or, where none has any, the first of the widest rows."""
    keys = columns.keys()
    best, widest_above = HeaderRow(0, 0, 0, []), 0
    for at, row in enumerate(rows):
        names = [cell.strip() for cell in row]
        filled = sum(map(bool, names))
        known = len(keys.intersection(name_key(name) for name in names if len(name) < 200))
        # A lone "text" or "comment" below a row as wide is a value, and taking it for the header would drop rows.
        if known == 1 and filled <= widest_above:
            known = 0
        if known > best.known_names or (not best.known_names and filled > widest_above):
            best = HeaderRow(known, len(names), at, names)
        widest_above = max(widest_above, filled)
    return best
