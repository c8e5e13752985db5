"""Folders that a worker keeps on its own disk, within a size limit. Workers may share them."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pctl.shared.errors import naming_full_disk
from pctl.shared.records import files
from pctl.shared.settings import Settings

_ABANDONED_SECONDS = 1800  # An attempt touches its folder at each heartbeat, but a download for `predict` does not.
_TRIM_SECONDS = 30
_TRUSTED_SECONDS = 86_400
"""A file that nothing has written to is hashed again only this often, as hashing takes about a second a gigabyte."""
_MANIFEST = ".pctl-manifest"


class Manifest(NamedTuple):
    """It lies in each folder, and its own time is that of the latest check."""

    hashes: Mapping[str, str]
    store: str = ""
    owner: str = ""
    """For a copy from a store: that store's id, and the files' owner there."""


class ModelCache:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._copies, self._scratch = settings.cache / "files", settings.cache / "scratch"
        self._trimmed = float("-inf")

    def get(self, name: str, fill: Callable[[Path], object], manifest: Manifest | None = None) -> Path:
        """The folder of that name. If there is no intact one, `fill` gets an empty one, which appears once it is whole.

        Give `manifest` if the hashes are known already.
        """
        if self.touch(folder := self._copies / name):
            if _is_intact(folder):
                return folder
            self.remove(folder)
        with self.scratch() as draft:
            fill(draft)
            manifest = manifest or Manifest(files.describe(files.files_in(draft)).files)
            for path in files.files_in(draft).values():
                with path.open("rb") as file:
                    os.fsync(file.fileno())  # Or a power cut could empty it and leave its times as they are.
            (draft / _MANIFEST).write_text(json.dumps(manifest))
            self._copies.mkdir(parents=True, exist_ok=True)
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

    def remove(self, folder: Path) -> None:
        self._scratch.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # Moved first, so that no half-deleted copy is ever found.
            shutil.rmtree(folder.rename(self._scratch / uuid.uuid4().hex), ignore_errors=True)

    def naming_full_disk(self) -> AbstractContextManager[None]:
        return naming_full_disk(f"The cache {self._settings.cache}", "set PCTL_CACHE elsewhere")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = self._scratch / uuid.uuid4().hex
        with self.naming_full_disk():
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
                    self.remove(folder)


def read_manifest(folder: Path) -> Manifest | None:
    try:
        return Manifest(*json.loads((folder / _MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _contents(folder: Path) -> dict[str, Path]:
    return {name: path for name, path in files.files_in(folder).items() if name != _MANIFEST}


def _is_intact(folder: Path) -> bool:
    manifest, paths = read_manifest(folder), _contents(folder)
    if not manifest or set(manifest.hashes) != set(paths):
        return False
    try:
        checked = (folder / _MANIFEST).stat().st_mtime_ns
        is_recent = checked / 1e9 > time.time() - _TRUSTED_SECONDS
        doubtful = [name for name, path in paths.items() if not is_recent or path.stat().st_ctime_ns >= checked]
        if any(files.hash_file(paths[name]) != manifest.hashes[name] for name in doubtful):
            return False
        if doubtful:
            os.utime(folder / _MANIFEST)
    except OSError:
        return False
    return True


def _oldest_first(root: Path) -> list[tuple[float, int, Path]]:
    found = []
    for folder in root.glob("*"):
        with suppress(FileNotFoundError):
            size = sum(path.stat().st_size for path in _contents(folder).values())
            found.append((folder.stat().st_mtime, size, folder))
    return sorted(found)
