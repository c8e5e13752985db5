"""A store in a folder. A file is written beside the store's objects, synced, and then linked or renamed into place."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pctl.shared.errors import UnavailableError
from pctl.shared.store.base import FOLDERS, Entry, OnBytes, Store, inside, unwatched

_PIECE_BYTES = 1 << 20


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.url = str(root)
        self._root = root
        self._drafts = root / ".drafts"

    def get(self, key: str) -> bytes | None:
        with self._explained(), suppress(FileNotFoundError):
            return self._path(key).read_bytes()
        return None

    def put(self, key: str, data: bytes) -> None:
        with self._draft(key, [data]) as draft:
            draft.replace(self._path(key))

    def upload(self, key: str, path: Path, moved: OnBytes = unwatched) -> None:
        with path.open("rb") as source, self._draft(key, self._pieces(source, moved)) as draft:
            draft.replace(self._path(key))

    def _put_if_absent(self, key: str, data: bytes) -> bool:
        with self._draft(key, [data]) as draft, suppress(FileExistsError):
            self._path(key).hardlink_to(draft)
            return True
        return False

    def download(self, key: str, path: Path, moved: OnBytes = unwatched) -> bool:
        with self._explained():
            try:
                source = self._path(key).open("rb")
            except FileNotFoundError:
                return False
        with source, path.open("wb") as file:
            file.writelines(self._pieces(source, moved))
        return True

    def delete(self, *keys: str) -> None:
        with self._explained():
            for key in keys:
                self._path(key).unlink(missing_ok=True)

    def list(self, folder: str, after: str = "") -> list[Entry]:
        with self._explained():
            return sorted(_walk(str(self._path(folder)), "", after))

    def now(self) -> float:
        clock = self._root / ".clock"
        with self._explained():
            clock.touch()
            return clock.stat().st_mtime

    def abort_uploads(self, before: float) -> None:
        with self._explained():
            for draft in _walk(str(self._drafts), "", ""):
                if draft.modified < before:
                    (self._drafts / draft.name).unlink(missing_ok=True)
            for folder in [folder for name in FOLDERS for folder in self._root.glob(f"{name}/*/")]:
                with suppress(OSError):  # It is not empty.
                    if folder.stat().st_mtime < before:
                        folder.rmdir()

    def check_deletes(self) -> None:
        pass

    def _pieces(self, source: BinaryIO, moved: OnBytes) -> Iterator[bytes]:
        with self._explained():
            while piece := source.read(_PIECE_BYTES):
                yield piece
                moved(len(piece))

    def _path(self, key: str) -> Path:
        return self._root / inside(key)

    @contextmanager
    def _draft(self, key: str, pieces: Iterable[bytes]) -> Iterator[Path]:
        draft = self._drafts / uuid.uuid4().hex
        with self._explained():
            self._drafts.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.writelines(pieces)
                    file.flush()
                    os.fsync(file.fileno())  # Or a power cut can leave an empty file under the key.
                self._path(key).parent.mkdir(parents=True, exist_ok=True)
                yield draft
            finally:
                draft.unlink(missing_ok=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnavailableError(f"The store {self.url} cannot be used: {error.strerror}.") from error


def _walk(folder: str, prefix: str, after: str) -> Iterator[Entry]:
    with suppress(FileNotFoundError), os.scandir(folder) as children:
        for child in children:
            name = prefix + child.name
            if child.name.startswith("."):  # No key does; a file manager's droppings do.
                continue
            if child.is_dir():
                yield from _walk(child.path, f"{name}/", after)
            elif name > after:
                with suppress(FileNotFoundError):
                    stat = child.stat()
                    yield Entry(name, stat.st_mtime, stat.st_size)
