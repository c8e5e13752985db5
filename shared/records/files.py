"""A record of stored files, each named by its hash."""

import hashlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import AfterValidator

from pctl.shared.spec import Spec, canonical, digest


def _relative(name: str) -> str:
    if name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise ValueError(f"{name!r} leads out of its folder")
    return name


FileName = Annotated[str, AfterValidator(_relative)]


class Stored(Spec):
    """A folder of files, or one file."""

    owner: str
    """The key of the task that made the files, or their own hash if a user gave them. `gc` goes by owners."""
    files: dict[FileName, str]
    """Each file's SHA-256, by its path in the folder."""
    name: FileName = ""
    """The one file that is meant. Empty means the folder."""

    @property
    def digest(self) -> str:
        return digest(canonical(self.files))

    def only(self, name: str) -> "Stored":
        return Stored(owner=self.owner, files={name: self.files[name]}, name=name)


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def describe(paths: Mapping[str, Path], owner: str | None = None) -> Stored:
    files = {name: hash_file(path) for name, path in paths.items()}
    return Stored(owner=owner or digest(canonical(files))[:32], files=files)
