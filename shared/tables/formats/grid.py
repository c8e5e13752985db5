"""Finding the header among the first rows of a CSV file or a sheet, which may start with a title."""

from collections.abc import Sequence
from typing import NamedTuple

from pctl.shared.tables.columns import Columns

TITLE_ROWS = 50


class HeaderRow(NamedTuple):
    roles: int
    """How many of text, id and labels it names."""
    rows_above: int
    names: list[str]

    def likelihood(self) -> tuple[int, int, int]:
        """The more roles the better, and then the higher up. Without any, the widest best shows the user's columns."""
        return self.roles, -self.rows_above if self.roles else 0, len(self.names)


def find_header(rows: Sequence[Sequence[str]], columns: Columns) -> HeaderRow:
    candidates = [HeaderRow(0, 0, [])]
    widest_above = filled = 0
    for at, row in enumerate(rows):
        names = [cell.strip() for cell in row]
        below_a_title = widest_above == 1 and not filled
        roles, filled = len(columns.roles(names)), sum(map(bool, names))
        # A lone "text" or "comment" below a row as wide is a value, and taking it for the header would drop rows.
        if filled > widest_above or roles > 1 or (roles and below_a_title):
            candidates.append(HeaderRow(roles, at, names))
        widest_above = max(widest_above, filled)
    # Rows of a sheet are all as long, so among those without a role the last, which is the fullest, must win.
    return max(reversed(candidates), key=HeaderRow.likelihood)
