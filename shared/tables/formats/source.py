"""What every reader gives: one file as a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Final

from pctl.shared.tables.columns import Header
from pctl.shared.tables.containers.files import Archive, File, Folder

ABSENT: Final = object()
"""In place of a value whose key a JSON row lacks, which is not the same as null."""

Row = tuple[int, list[Any], str | None]
"""A row's number, the values asked for, and why the row is damaged, if it is."""


@dataclass(frozen=True)
class Source:
    header: Header
    format: str
    """As `pctl inspect` shows it, such as `CSV`."""
    unit: str
    """What a row's number counts, from 1: `line` or `row`."""
    rows: Callable[[Sequence[str]], Iterator[Row]]
    """Streams the named columns. Each call starts from the top."""
    _: KW_ONLY
    encoding: str | None = None
    """If it is neither UTF-8 nor told by a byte order mark."""
    export: str | None = None
    """The name of the platform's or labelling tool's export that it is."""
    media: Folder | Archive | None = None
    """For an export, where the paths in its `image` column start."""

    @property
    def file(self) -> File:
        return self.header.file

    def where(self, number: int) -> str:
        return f"{self.file}, {self.unit} {number}"

    def picture(self, cell: str) -> File | None:
        """The file that a cell names. None for a URL, and for a file that is missing or lies outside the dump."""
        return (self.media and self.media.find(cell)) or self.file.beside(cell)
