"""Dispatch with no broker: background workers that take tasks straight from the store, and exit when none is left."""

import subprocess
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from pctl.scheduler.journal import Journal
from pctl.scheduler.slots import Slot, slots_for, worker_environment
from pctl.shared.settings import Settings
from pctl.shared.spec import canonical, digest
from pctl.shared.steps import STEPS
from pctl.shared.store import Store


class LocalDispatch:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._slots = slots_for(settings)
        self._started: list[subprocess.Popen[bytes]] = []

    def send(self, journal: Journal) -> None:
        """Start the workers that the job needs, unless they run already."""
        self._started = [process for process in self._started if process.poll() is None]
        for slot in self._slots:
            if has_work(journal, slot) and take(lock := lock_for(self._store, self._settings, slot)):
                lock.release()
                self._start(slot, Path(lock.lock_file).with_suffix(".log"))

    def _start(self, slot: Slot, log: Path) -> None:
        with log.open("ab") as output:
            process = subprocess.Popen(
                slot.command("--background"),
                env=worker_environment(self._settings),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C stops only the watching.
            )
        self._started.append(process)


def has_work(journal: Journal, slot: Slot) -> bool:
    """Whether a background worker in this slot should stay for the job."""
    return not journal.ending and journal.round.local and journal.is_known and journal.has_work_on(slot.queues)


def lock_for(store: Store, settings: Settings, slot: Slot) -> BaseFileLock:
    """Another version of pctl takes another lock, so that it is never kept waiting by a worker that cannot help it."""
    folder = settings.cache / "local"
    folder.mkdir(parents=True, exist_ok=True)
    versions = {name: step.version for name, step in STEPS.items()}
    return FileLock(folder / f"{digest(canonical([store.id, slot.queues, slot.gpu, versions]))[:16]}.lock")


def take(lock: BaseFileLock) -> bool:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return False
    return True
