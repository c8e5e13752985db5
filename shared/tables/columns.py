"""Which of a file's columns hold the text, the id and the labels."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import fold
from pctl.shared.tables.containers.files import File

Role = Literal["text", "id", "labels"]

# In the form that `name_key` gives. The first of each outranks the others.
USUAL_NAMES: dict[Role, tuple[str, ...]] = {
    "text": (
        *("text", "texts", "memetext", "ocrtext", "ocr", "fulltext", "caption", "content", "body", "message"),
        *("sentence", "comment", "post", "tweet"),
    ),
    "id": ("id", "memeid", "postid", "tweetid", "messageid", "commentid", "rowid", "uid", "uuid"),
    "labels": ("labels", "label", "techniques", "technique"),
}
PICTURE_COLUMN = "\0picture"
"""The column that `pictures.with_pictures` adds. No file has one of this name."""
_IMAGE_NAMES = ("image", "img", "picture", "photo", "imagepath", "imagefile", "imagename", "filename", "imageurl")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What the user said about a file. Where a column is None, its usual names are looked for."""

    text: str | None = None
    id: str | None = None
    labels: str | None = None
    keep: tuple[str, ...] = ()
    encoding: str | None = None
    keeps_text: bool = False
    """Whether to keep the text as it was given too, for spans."""
    image: str | None = None
    pictures: bool = False
    """Whether to read the pictures of a table's rows. Naming `image` implies it."""
    ocr_models: Path | None = None
    """A folder of models to read pictures with, in place of the bundled ones."""
    read_texts: Mapping[str, str | None] | None = field(default=None, compare=False)
    """For labelled files: the text in each of their pictures, by its hash, or None if it is damaged."""

    def roles(self, names: Iterable[str]) -> set[Role]:
        """The parts that columns of these names could play. It tells a header from a title."""
        keys = {name_key(name) for name in names if len(name) < 200}
        if self.pictures and keys.intersection([name_key(self.image)] if self.image else _IMAGE_NAMES):
            keys.add(name_key(self.text or "text"))  # Pictures are where the text is.
        named = {"text": self.text, "id": self.id, "labels": self.labels}
        return {
            role
            for role, usual in USUAL_NAMES.items()
            if keys.intersection(usual if (name := named[role]) is None else [name_key(name)])
        }


@dataclass(frozen=True)
class Header:
    """The names of a file's columns."""

    file: File
    names: Sequence[str]
    paths: Callable[[], Sequence[str]] = tuple
    """The dotted paths into nested values. They count as columns only where the user names them."""

    def find(self, role: Role, named: str | None) -> str | None:
        if named is not None:
            return self.named(named)
        if len(found := usual_columns(role, self.names)) > 1:
            raise self._refusal(f"has several columns that could hold the {role}", f"Choose one with --{role}-column.")
        return found[0] if found else None

    def require(self, role: Role, named: str | None) -> str:
        if (name := self.find(role, named)) is None:
            cure = f"Name it with --{role}-column, or add a header row."
            if role == "text" and image_columns(self.names):
                cure = f"To read the text in its pictures, add --pictures. Or else name it with --{role}-column."
            raise self._refusal(f"has no {role} column", cure)
        return name

    def named(self, name: str) -> str:
        found = [column for column in self.names if column == name]
        if not found and "." in name:
            # Of an array, `paths` has only the first item.
            path = name.replace("[]", "")
            first = re.sub(r"\.\d+\b", ".0", path)
            found = [path] if {path, first} & set(self.paths()) else []
            found = found or [column for column in self.paths() if name_key(column) == name_key(path)]
        found = found or self.matching(name)
        if not found:
            raise self._refusal(f"has no column {name!r}", "Name one of those.")
        if len(found) > 1:
            raise self._refusal(f"has several columns called {name!r}", "Give each its own name.")
        return found[0]

    def matching(self, name: str) -> list[str]:
        return [column for column in self.names if name_key(column) == name_key(name)]

    def _refusal(self, problem: str, cure: str) -> InputError:
        names = [*self.names, *(path.replace(".0.", "[].") for path in self.paths() if not path.endswith(".0"))]
        listed = ", ".join(repr(name[:60]) for name in names[:60] if name != PICTURE_COLUMN) or "none"
        return InputError(f"{self.file} {problem}. Its columns are: {listed}. {cure}")


def usual_columns(role: Role, names: Sequence[str]) -> list[str]:
    """Those that would hold the role if the user named none."""
    first, usual = USUAL_NAMES[role][0], USUAL_NAMES[role]
    return [name for name in names if name_key(name) == first] or [name for name in names if name_key(name) in usual]


def image_columns(names: Sequence[str]) -> list[str]:
    """Those that would hold the pictures if the user named none."""
    found = [name for name in names if name_key(name) in _IMAGE_NAMES]
    return [name for name in found if name_key(name) == _IMAGE_NAMES[0]] or found


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """The form in which `Meme Text`, `meme_text` and `memeText` are equal."""
    return "".join(filter(str.isalnum, fold(name))) or name


@lru_cache(maxsize=4096)
def is_usual(name: str) -> bool:
    """Whether a column of this name would be taken for the text, the id or the labels."""
    return bool(Columns().roles([name]))
