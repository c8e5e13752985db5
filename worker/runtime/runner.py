"""The one place where a ready task becomes a result, whether a message or a local worker chose it."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pctl.scheduler import attempts, jobs, slots, task_results
from pctl.scheduler.attempts import End, Exhausted, ForAnother, Policy
from pctl.scheduler.dispatch import Dispatch, advance
from pctl.scheduler.journal import Journal, Mark, Round, Word
from pctl.shared.errors import DamagedError, PctlError
from pctl.shared.records.files import Stored
from pctl.shared.repeating import repeating
from pctl.shared.settings import Settings
from pctl.shared.store import Store
from pctl.worker.runtime.attempt import Attempt
from pctl.worker.runtime.cache import Cache
from pctl.worker.runtime.step_process import StepProcess

log = logging.getLogger("pctl")

_SHUTDOWN = "Its worker was shut down."


class Runner:
    def __init__(self, store: Store, settings: Settings, slot: slots.Slot, dispatch: Dispatch | None) -> None:
        self._store, self._settings, self._worker = store, settings, slots.worker_info(store, settings, slot)
        self.routes, self._on_gpu = self._worker.routes, bool(slot.gpu)
        self.open_jobs = jobs.OpenJobs(store)
        self.stopping = False
        self._dispatch = dispatch
        self._cache, self._process = Cache(store, settings), StepProcess(slot.step_environment(settings))
        self._attempt: Attempt | None = None
        self._failures_in_a_row, self._rest_until = 0, 0.0

    def run(self, job_id: str, index: int) -> bool:
        """Settle the task if it is ready and nobody else has it, and say whether anything came of that."""
        with self.surviving():
            journal = self.open_jobs.get(job_id)
            if not journal or self.stopping:
                return False
            current = journal.round
            if not journal.is_ready(index) or journal.route(index) not in self.routes:
                return False
            if is_settled := self._settle(journal, current, index):
                advance(journal.refresh(), self._settings, self._dispatch)
            while time.monotonic() < self._rest_until and not self.stopping:
                time.sleep(0.1)
            return is_settled
        return False

    def stop(self) -> None:
        """Release the running task, which costs it no attempt, and take no other."""
        self.stopping = True
        if attempt := self._attempt:
            attempt.release(_SHUTDOWN)

    def reconcile(self) -> None:
        """Whatever was lost or died, put every unfinished job on its way again."""
        with self.surviving():
            slots.announce(self._store, self._worker)
            self._cache.trim()
            self._cache.follow_gc()
        with self.surviving():
            for journal in self.open_jobs.all():
                with self.surviving():
                    advance(journal, self._settings, self._dispatch)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Run the reconciler beside the tasks."""
        with self.surviving():
            slots.announce(self._store, self._worker)
        try:
            with repeating(self.reconcile, 2 * self._settings.heartbeat, patience=self._settings.heartbeat):
                yield
        finally:
            self._process.kill()
            with self.surviving():
                slots.withdraw(self._store, self._worker)

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """A worker outlives any one error. What it dropped falls silent, and is sent again."""
        try:
            yield
        except (PctlError, OSError) as error:
            log.warning("%s", error)
        except Exception:
            log.exception("Unexpected error")

    def _settle(self, journal: Journal, current: Round, index: int) -> bool:
        task = journal.job.tasks[index]
        try:
            made = task_results.made_inputs(task, {key: task_results.require(self._store, key) for key in task.needs})
        except DamagedError:  # Another job voided a result that this one had counted on.
            jobs.repair(journal, self._settings, current, ())
            return True
        if result := task_results.find(self._store, task.key):
            if result.inputs == task_results.hashes(made):
                journal.mark(current.number, index, jobs.mark_for(result, journal.job))
                return True
            task_results.void(self._store, task.key)
        if refusal := journal.refusal(index):
            journal.mark(current.number, index, Mark("failed", 0), refusal)
            return True
        match attempts.claim(
            self._store, self._settings, task.key, self._worker.name, self._policy(journal, current, index)
        ):
            case Exhausted(number, cause):
                journal.mark(current.number, index, Mark("failed", number), cause)
                return True
            case int(number):
                self._try(journal, current, index, number, made)
                return True
            case ForAnother() if self._dispatch and self._settings.broker:
                self._dispatch.hand_back(journal, index)
                self._rest_until = time.monotonic() + self._settings.heartbeat / 3  # Or it would get the message again.
        return False

    def _try(self, journal: Journal, current: Round, index: int, number: int, made: Mapping[str, Stored]) -> None:
        task = journal.job.tasks[index]
        name = f"{task.step} {task.title} (job {journal.job.id}, attempt {number})"
        log.info("%s: started", name)
        self._attempt = attempt = Attempt(
            store=self._store,
            settings=self._settings,
            cache=self._cache,
            process=self._process,
            worker=self._worker.name,
            on_gpu=self._on_gpu,
            job=journal.job.id,
            task=task,
            number=number,
            made=made,
            reason_to_stop=lambda: _SHUTDOWN if self.stopping else self._unwanted(journal, task.key),
        )
        ended = attempt.run()
        self._attempt = None
        log.info("%s: %s", name, f"{ended.outcome}. {ended.cause}" if ended else f"done in {attempt.seconds:.1f} s")
        if ended:
            self._account_for(attempt, ended, journal, current, index)
        else:
            self._failures_in_a_row = 0
            journal.mark(current.number, index, Mark("done", number, attempt.seconds))
            attempts.stop_beating(self._store, task.key, number)

    def _account_for(self, attempt: Attempt, ended: End, journal: Journal, current: Round, index: int) -> None:
        task, number = attempt.task, attempt.number
        given = [each for each in task.inputs.values() if isinstance(each, Stored) and each.owner in attempt.damaged]
        for stored in given:  # The job has no task that could make these again.
            task_results.void_if_it_made(self._store, stored)
        if given:
            cause = f"{ended.cause} Submit the job that made or uploaded it again, and then this one."
            ended = End(outcome="failed", cause=cause, retryable=False)
        elif ended.outcome == "declined" and not current.local:
            ended = End(outcome="declined", cause=f"{ended.cause} (Worker {self._worker.name}.)")
        attempts.end(self._store, task.key, number, ended)
        exhausted = attempts.is_exhausted(self._store, task.key, number, self._policy(journal, current, index))
        if attempt.damaged and not exhausted:
            jobs.repair(journal, self._settings, current, attempt.damaged)
        elif ended.outcome != "released" and not exhausted:
            self._failures_in_a_row += 1
            self._rest_until = time.monotonic() + attempts.rest_seconds(self._settings, self._failures_in_a_row)
        word: Word = "failed" if exhausted else "declined" if ended.outcome == "declined" else "unfinished"
        journal.mark(current.number, index, Mark(word, number), ended.cause)

    def _policy(self, journal: Journal, current: Round, index: int) -> Policy:
        def peers() -> set[str]:
            living = slots.living_workers(self._store, self._settings)
            return {self._worker.name} | {worker.name for worker in living if journal.route(index) in worker.routes}

        return Policy(retry_budget=current.retry_budget, peers=peers, waits_for_workers=not current.local)

    def _unwanted(self, journal: Journal, key: str) -> str | None:
        """A task runs while any job still wants it from this worker, which must have that job's LLM endpoint."""

        def wants(other: Journal) -> bool:
            index = other.places.get(key)
            return not other.ending and index is not None and other.route(index) in self.routes

        return None if wants(journal.refresh()) or any(map(wants, self.open_jobs.all())) else "Its job was cancelled."
