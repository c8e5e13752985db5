"""A worker's local copies of stored files, checked once and kept within a size limit. Workers may share it."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pctl.shared import files
from pctl.shared.files import Stored
from pctl.shared.settings import Settings
from pctl.shared.store import Store
from pctl.shared.tasks import HubModel
from pctl.worker.work import Pretrained

_ABANDONED_SECONDS = 1800  # An attempt touches its folder at each heartbeat, but a download for `predict` does not.
_TRIM_SECONDS = 30


class Cache:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._copies, self._scratch = settings.cache / "files", settings.cache / "scratch"
        self._trimmed = float("-inf")

    def fetch(self, stored: Stored) -> Path:
        if not self.touch(folder := self.folder(stored)):
            with self.scratch() as draft:
                files.load(self._store, stored, draft)
                self._adopt(stored, draft)
        return folder / stored.name

    def pretrained(self, base: Stored | HubModel) -> Pretrained:
        """The hub's own cache holds what comes from there."""
        if isinstance(base, HubModel):
            return Pretrained(location=base.hub, revision=base.revision)
        return Pretrained(location=str(self.fetch(base)))

    def folder(self, stored: Stored) -> Path:
        return self._copies / stored.digest

    def _adopt(self, stored: Stored, folder: Path) -> None:
        """Take over a folder that holds exactly these files."""
        self._copies.mkdir(parents=True, exist_ok=True)
        for path in files.files_in(folder).values():
            with path.open("rb") as file:
                os.fsync(file.fileno())  # A copy is trusted from now on, even after a power cut.
        with suppress(OSError):  # Another worker was first.
            folder.rename(self.folder(stored))
        self.touch(self.folder(stored))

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
