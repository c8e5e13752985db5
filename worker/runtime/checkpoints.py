"""The files that outlive an attempt: checkpoints, and replies that were paid for. They go when the task is done."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pctl.shared.records.files import hash_file
from pctl.shared.store import Store
from pctl.shared.store.base import OnBytes, unwatched


class Checkpoints:
    def __init__(self, store: Store, folder: str, moved: OnBytes = unwatched) -> None:
        self._store, self._folder, self._moved = store, f"kept/{folder}", moved
        self._stored: defaultdict[str, set[str]] = defaultdict(set)  # By file name, the keys of its versions.
        self._waiting: dict[str, Path] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._uploads = ThreadPoolExecutor(8)

    def restore(self, folder: Path) -> dict[str, Path]:
        """Download the latest version of each file that matches its hash."""
        found: dict[str, Path] = {}
        folder.mkdir()
        for entry in sorted(self._store.list(self._folder), key=lambda entry: -entry.modified):
            key, (name, _, expected) = f"{self._folder}/{entry.name}", entry.name.rpartition(".")
            self._stored[name].add(key)
            path = folder / name
            if name not in found and self._store.download(key, path, self._moved) and hash_file(path) == expected:
                found[name] = path
        return found

    def add(self, path: Path) -> None:
        """Upload in the background. A version that is overtaken while it waits is dropped."""
        if overtaken := self._waiting.pop(path.name, None):
            overtaken.unlink()
        self._waiting[path.name] = path
        self._uploads.submit(self._upload, path.name, self._locks[path.name])

    def flush(self) -> None:
        self._uploads.shutdown()

    def discard(self) -> None:
        self._uploads.shutdown(cancel_futures=True)
        self._store.delete(*(key for keys in self._stored.values() for key in keys))

    def _upload(self, name: str, lock: threading.Lock) -> None:
        """A failure here costs only the head start of a later attempt, so it stays in its future."""
        with lock:
            if path := self._waiting.pop(name, None):
                try:
                    self._store.upload(key := f"{self._folder}/{name}.{hash_file(path)}", path, self._moved)
                finally:
                    path.unlink()
                older, self._stored[name] = self._stored[name] - {key}, {key}
                self._store.delete(*older)
