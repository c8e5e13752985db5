"""A worker with no broker, which takes ready tasks straight from the store."""

import signal
import time
from collections.abc import Callable

from pctl.scheduler import attempts, jobs, local, slots
from pctl.scheduler.journal import Journal
from pctl.shared.settings import Settings
from pctl.shared.store import Store
from pctl.worker.runtime.runner import Runner

_IDLE_SECONDS = 0.2
_LOCK_SECONDS = 1  # A command that looks whether this worker runs holds its lock for a moment.


def serve(store: Store, settings: Settings, slot: slots.Slot, *, background: bool) -> None:
    # A repair can give work to a slot whose background worker has left.
    runner = Runner(store, settings, slot, local.LocalDispatch(store, settings) if background else None)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: runner.stop())

    def jobs_with_work() -> list[Journal]:
        return [journal for journal in runner.open_jobs.all() if local.has_work(journal, runner.routes)]

    def work_while(wanted: Callable[[], list[Journal]], *, forever: bool) -> None:
        while not runner.stopping:
            ran = False
            with runner.surviving():
                if not (journals := wanted()) and not forever:
                    return
                # One task of each job in turn, so that a short job passes a long one.
                ran = any([run_next(journal) for journal in journals])  # noqa: C419
            time.sleep(0 if ran else _IDLE_SECONDS)

    def run_next(journal: Journal) -> bool:
        jobs.finish(journal, settings)  # In case its last worker died just before it could.
        ready = journal.ready(attempts.running(store, settings))
        return any(runner.run(journal.job.id, index) for index in ready if journal.route(index) in runner.routes)

    if not background:
        with runner.serving():
            work_while(runner.open_jobs.all, forever=True)
        return
    # `submit` writes its job and then tries the lock. This lets go of the lock and then looks once more.
    lock = local.lock_for(store, settings, slot)
    while not runner.stopping and jobs_with_work() and local.take(lock, _LOCK_SECONDS):
        with runner.serving():
            work_while(jobs_with_work, forever=False)
        lock.release()
