"""What every format's reader gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final

from pctl.shared.tables.columns import Header

ABSENT: Final = object()
"""In place of a value whose key a JSON row lacks, which is not the same as null."""

Row = tuple[int, list[Any], str | None]
"""A row's number, the values asked for, and why the row is damaged, if it is."""


@dataclass(frozen=True)
class Source:
    header: Header
    unit: str
    """What a row's number counts, from 1: `line` or `row`."""
    rows: Callable[[Sequence[str]], Iterator[Row]]
    """Streams the named columns. Each call starts from the top."""

    def where(self, number: int) -> str:
        return f"{self.header.path}, {self.unit} {number}"
