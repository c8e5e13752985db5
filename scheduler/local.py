"""Dispatch with no broker: background workers that take tasks straight from the store, and exit when none is left."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

import platformdirs
from filelock import BaseFileLock, FileLock, Timeout

from pctl.scheduler import routes
from pctl.scheduler.journal import Journal
from pctl.scheduler.slots import Slot, host_name, slots_for, worker_environment
from pctl.shared.errors import naming_full_disk
from pctl.shared.settings import Settings
from pctl.shared.steps import QUEUES
from pctl.shared.store import Store


class LocalDispatch:
    def __init__(self, store: Store, settings: Settings, *, starting: bool = False) -> None:
        """A job that is `starting` gets every slot that these settings allow. Later, a route needs only some worker."""
        self._store, self._settings, self._starting = store, settings, starting
        self._started: list[subprocess.Popen[bytes]] = []

    def send(self, journal: Journal) -> None:
        """Start the workers that the job needs, unless they run already."""
        self._started = [process for process in self._started if process.poll() is None]
        needed = _needed(journal).intersection(routes.served(self._store, QUEUES, self._settings.llm))
        if needed and not self._starting:  # Looking for GPUs is slow, and `pctl status` comes this way.
            needed -= self._routes_with_worker()
        for slot in slots_for(self._settings) if needed else ():
            is_needed = not needed.isdisjoint(slot.routes(self._store, self._settings))
            if is_needed and _is_free(lock := lock_for(self._store, self._settings, slot)):
                self._start(slot, f"{self._store.id}-{Path(lock.lock_file).stem}.log")

    def hand_back(self, journal: Journal, index: int) -> None:
        """Local workers look at every ready task anyway."""

    def _routes_with_worker(self) -> set[str]:
        held = (path for path in _lock_folder(self._store).glob("*.lock") if not _is_free(FileLock(path)))
        return {route for path in held for route in path.stem.partition("@")[0].split("+")}

    def _start(self, slot: Slot, log_name: str) -> None:
        with naming_full_disk(f"The cache {self._settings.cache}", "set PCTL_CACHE elsewhere"):
            (folder := self._settings.cache / "local").mkdir(parents=True, exist_ok=True)
            with (folder / log_name).open("ab") as output:
                process = subprocess.Popen(
                    slot.command("--background"),
                    env=worker_environment(self._settings),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,  # Ctrl-C stops only the watching.
                )
        self._started.append(process)


def has_work(journal: Journal, served: Iterable[str]) -> bool:
    """Whether a background worker on these routes should stay for the job."""
    return not _needed(journal).isdisjoint(served)


def lock_for(store: Store, settings: Settings, slot: Slot) -> BaseFileLock:
    """Its name says which routes its holder serves, and on which card."""
    (folder := _lock_folder(store)).mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{'+'.join(slot.routes(store, settings))}@{slot.gpu_uuid.replace('/', '-')}.lock")


def take(lock: BaseFileLock, seconds: float) -> bool:
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        return False
    return True


def _is_free(lock: BaseFileLock) -> bool:
    if is_free := take(lock, 0):
        lock.release()
    return is_free


def _needed(journal: Journal) -> set[str]:
    if journal.ending or not journal.round.local:
        return set()
    return journal.routes_left() or {"cpu"}  # Someone must end the job.


def _lock_folder(store: Store) -> Path:
    """Not in the cache, because shells with different caches still share the cores."""
    is_remote = store.url.startswith("s3://")
    return (platformdirs.user_state_path("pctl") / store.id if is_remote else Path(store.url, ".slots")) / host_name()
