"""Finding the header among the first rows of a CSV file or a sheet, which may start with a title."""

from collections.abc import Sequence
from typing import NamedTuple

from pctl.shared.tables.columns import Columns, Role

TITLE_ROWS = 50


class HeaderRow(NamedTuple):
    roles: set[Role]
    rows_above: int
    names: list[str]

    @property
    def is_usable(self) -> bool:
        """A file of predictions has ids and labels, and no text."""
        return "text" in self.roles or len(self.roles) > 1

    def likelihood(self) -> tuple[int, ...]:
        """The first usable row wins. Without one, the widest best shows the user's columns."""
        height = -self.rows_above if self.is_usable else 0
        return self.is_usable, height, len(self.roles), sum(map(bool, self.names)), len(self.names)


def find_header(rows: Sequence[Sequence[str]], columns: Columns) -> HeaderRow:
    candidates = [HeaderRow(set(), 0, [])]
    widest_above = filled = 0
    for at, row in enumerate(rows):
        names = [cell.strip() for cell in row]
        # A name with a separator at its edge comes from a line that was split at the wrong one.
        roles = columns.roles(name for name in names if name == name.strip(",;|") or name == columns.text)
        filled_above, filled = filled, sum(map(bool, names))
        if names and names[0].startswith("#") and not roles:
            filled = 1
        elif names and names[0].startswith(("sep=", "```")) and filled == 1:  # Excel's hint, or a code fence.
            filled = 0
        # "text" or "post" below a row as wide is a value, and taking its row for the header would drop those above.
        is_set_apart = (len(roles) > 1 and filled_above <= 1) or (roles and widest_above == 1 and not filled_above)
        if filled > widest_above or is_set_apart or (at == 1 and len(roles) == filled > 1):
            # A title such as "Texts", alone in a row of several cells, gives way to a header right below it.
            if len(roles) > 1 and widest_above == 1 and len(candidates) == 2 and len(candidates[1].names) > 1:
                candidates.pop()
            candidates.append(HeaderRow(roles, at, names))
        widest_above = max(widest_above, filled)
    return max(candidates, key=HeaderRow.likelihood)
