"""Folders that a worker keeps on its own disk, within a size limit. Workers may share them."""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pctl.shared.records import files
from pctl.shared.settings import Settings

_ABANDONED_SECONDS = 1800  # An attempt touches its folder at each heartbeat, but a download for `predict` does not.
_TRIM_SECONDS = 30


class ModelCache:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._copies, self._scratch = settings.cache / "files", settings.cache / "scratch"
        self._trimmed = float("-inf")

    def get(self, name: str, fill: Callable[[Path], object]) -> Path:
        """The folder of that name. If there is none, `fill` gets an empty one, which appears whole or not at all."""
        if not self.touch(folder := self._copies / name):
            with self.scratch() as draft:
                fill(draft)
                self._copies.mkdir(parents=True, exist_ok=True)
                for path in files.files_in(draft).values():
                    with path.open("rb") as file:
                        os.fsync(file.fileno())  # A copy is trusted from now on, even after a power cut.
                with suppress(OSError):  # Another worker was first.
                    draft.rename(folder)
                self.touch(folder)
        return folder

    def touch(self, folder: Path) -> bool:
        """Mark as in use, which protects for as long as a heartbeat does. False if it is not there."""
        try:
            os.utime(folder)
        except FileNotFoundError:
            return False
        return True

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = self._scratch / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def trim(self) -> None:
        """Remove the copies that were used longest ago, and what killed workers left behind."""
        if time.monotonic() - self._trimmed < min(_TRIM_SECONDS, self._settings.silence):
            return
        self._trimmed = time.monotonic()
        for used, _, folder in _oldest_first(self._scratch):
            if used < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
        copies = _oldest_first(self._copies)
        excess = sum(size for _, size, _ in copies) - self._settings.cache_bytes
        for _, size, folder in copies:
            with suppress(FileNotFoundError):
                if excess > 0 and folder.stat().st_mtime < time.time() - self._settings.silence:
                    excess -= size
                    with self.scratch() as bin_:  # Moved first, so that no half-deleted copy is ever found.
                        folder.rename(bin_ / folder.name)


def _oldest_first(root: Path) -> list[tuple[float, int, Path]]:
    found = []
    for folder in root.glob("*"):
        with suppress(FileNotFoundError):
            size = sum(path.stat().st_size for path in files.files_in(folder).values())
            found.append((folder.stat().st_mtime, size, folder))
    return sorted(found)
