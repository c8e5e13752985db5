"""How an export is declared."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pctl.shared.tables.containers.files import File
from pctl.shared.tables.formats.json_rows import Json

_NOTHING = "(?!)"
PARENT = "\0parent"
"""The key under which an item finds the object that lists it, such as a message's chat."""


class UnknownTypeError(Exception):
    """Raised by `posts`, with the type's name, for an item with text that is neither a post nor a known notice."""


@dataclass(frozen=True, kw_only=True)
class Download:
    """The folder that a platform hands out, in which most files are not posts. Each field is a regular expression."""

    posts: str = _NOTHING
    """The usual names of the files with posts, without their suffix. Such a file is never passed over."""
    folder: str = ""
    """The path from the top of the download to those files."""
    others: str = _NOTHING
    """The paths of its other files, from the top. One that is a known export is read all the same."""
    attachments: str = _NOTHING
    """The paths of private messages and of files that people sent, which are never read."""
    images_from_top: bool = False
    """Otherwise the paths of pictures start at the file that has them."""


@dataclass(frozen=True, kw_only=True)
class Export:
    name: str
    recognises: Callable[[Json], object]
    """Tried on a file's first records. One may lack the keys that follow a long array, and most of that array."""
    columns: Mapping[str, str | Callable[[Json], Any]]
    """Each column's dotted path within a post, or the function that takes it from one."""
    lists: tuple[str, ...] = ()
    """The dotted paths of the arrays that hold the items. They are streamed. A record without one is an item itself."""
    parent_keys: tuple[str, ...] = ()
    """What `columns` needs of an item's `PARENT`. If one comes after the array, the file is read ahead for it."""
    posts: Callable[[Json], Iterable[Json]] = lambda item: (item,)
    """The posts in an item: none for a join notice, several for a comment with replies."""
    cells: tuple[str, ...] = ()
    """For an export whose records are flat, as in a CSV file, all that `recognises` and `columns` read of one."""
    download: Download | None = None
    about_file: Callable[[File], Json | None] = lambda _file: {}
    """The `PARENT` of the items that no object lists, or None if the file is not this export after all."""
