"""A job's state, read from one listing whose cost does not grow with the job.

A job runs in rounds: a submit, a retry or a repair starts one. Below `journals/<job>/` lie, in order of name,

    0001                                   the round, with the tasks that were done before it began
    0001.<task>.<attempt>.<word>.<ms>      a mark for each attempt that has ended; its body is the cause of a failure
    0001.end                               how the round ended: done, failed or cancelled

Tasks finish roughly in order, so a reader lists only what sorts after the last of the tasks that are all settled.
"""

import threading
from collections.abc import Container
from typing import Literal, NamedTuple, cast

from pydantic import Field

from pctl.scheduler.routes import Fingerprint
from pctl.shared.errors import DamagedError, InputError
from pctl.shared.records.job import Job, State
from pctl.shared.spec import Spec
from pctl.shared.store import Store

LOOKAHEAD = 1000
"""How many unsettled tasks are looked through for ready ones. It bounds how many of one job's can run at once."""

Word = Literal["done", "reused", "failed", "unfinished", "declined"]
"""A task is declined by a worker whose machine cannot run it, and then waits for another."""


class Mark(NamedTuple):
    word: Word
    attempts: int
    seconds: float = 0.0

    @property
    def is_final(self) -> bool:
        return self.word not in ("unfinished", "declined")


class Round(Spec):
    number: int
    retry_budget: str = Field(validation_alias="allowance", serialization_alias="allowance")
    local: bool
    """Whether it was started with no broker, so that local workers should take it."""
    found: dict[int, Mark]
    llm: Fingerprint | None = None


class Ending(Spec):
    state: State
    model: str | None = None
    cause: str | None = None
    """Why the job failed, if none of its tasks did."""


class Journal:
    """Safe to share between threads."""

    def __init__(self, store: Store, job: Job) -> None:
        self.store, self.job = store, job
        self.round = Round(number=0, retry_budget="", local=False, found={})
        self.ending: Ending | None = None
        self.marks: dict[int, Mark] = {}
        self.places = {task.key: index for index, task in enumerate(job.tasks)}
        self._needs = [[self.places[key] for key in task.needs] for task in job.tasks]
        self._blocked: set[int] = set()  # Failed, or in need of a task that failed.
        self._settled = 0  # Every task before this one is done, or can never be.
        self._lock = threading.RLock()

    @classmethod
    def open(cls, store: Store, job_id: str) -> Journal:
        job = store.read(f"jobs/{job_id}", Job)
        if not job:
            raise InputError(f"There is no job {job_id!r} in {store.url}. `pctl status` lists the jobs.")
        keys = {task.key for task in job.tasks}
        if job.id != job_id or not all(task.needs <= keys for task in job.tasks):
            raise DamagedError(f"{store.url}/jobs/{job_id} is damaged.")
        return cls(store, job).refresh()

    def refresh(self) -> Journal:
        with self._lock:
            after = f"{self.round.number:04}.{self._settled:08}"
            for entry in self.store.list(f"journals/{self.job.id}", after):
                self._take(entry.name)
            while self._settled < len(self.job.tasks) and self._is_settled(self._settled):
                self._settled += 1
        return self

    def ready(self, running: Container[str] = ()) -> list[int]:
        """The tasks that could start now, first things first."""
        with self._lock:
            ready, seen = [], 0
            for index in range(len(self.job.tasks) if self.ending else self._settled, len(self.job.tasks)):
                if self._is_settled(index):
                    continue
                if self.is_ready(index) and self.job.tasks[index].key not in running:
                    ready.append(index)
                if (seen := seen + 1) == LOOKAHEAD:
                    break
            return ready

    def is_ready(self, index: int) -> bool:
        with self._lock:
            return not self.ending and not self._is_settled(index) and all(map(self.is_done, self._needs[index]))

    def is_done(self, index: int) -> bool:
        mark = self.marks.get(index)
        return mark is not None and mark.word in ("done", "reused")

    def route(self, index: int) -> str:
        queue, current = self.job.tasks[index].queue, self.round
        if queue != "llm":
            return queue
        return current.llm.route(local=current.local) if current.llm else "cpu"  # Where `refusal` fails it.

    def refusal(self, index: int) -> str | None:
        """Why the task must not run: its result would not be what its key stands for, or its endpoint is unknown."""
        task = self.job.tasks[index]
        if not task.is_known:
            return "Another version of pctl planned this task. Submit the job again, with the workers' version."
        if task.queue == "llm" and not self.round.llm:
            return "The job names no LLM endpoint, so no text was sent. Submit the job again, with one set."
        return None

    def routes_left(self) -> set[str]:
        with self._lock:
            left = (index for index in range(self._settled, len(self.job.tasks)) if not self._is_settled(index))
            return set(map(self.route, left))

    def outcome(self) -> tuple[int, State | None]:
        """The round, and how it should end if nothing is left to run."""
        with self._lock:
            if self._settled < len(self.job.tasks):
                return self.round.number, None
            return self.round.number, "failed" if self._blocked else "done"

    def begin(self, new: Round) -> None:
        self.store.create(self._path(f"{new.number:04}"), new.encode())

    def mark(self, round_number: int, index: int, mark: Mark, cause: str = "") -> None:
        self.store.put(self._mark_path(round_number, index, mark), cause.encode())

    def cause(self, index: int) -> str:
        return (self.store.get(self._mark_path(self.round.number, index, self.marks[index])) or b"").decode()

    def end(self, round_number: int, ending: Ending) -> None:
        """The first ending stands."""
        self.store.create(self._path(f"{round_number:04}.end"), ending.encode())

    def ending_of(self, round_number: int) -> Ending | None:
        return self.store.read(self._path(f"{round_number:04}.end"), Ending)

    def _take(self, name: str) -> None:
        match name.split("."):
            case [_] if new := self.store.read(self._path(name), Round):
                self.round, self.ending, self.marks = new, None, dict(new.found)
                self._blocked, self._settled = set(), 0
            case [_, "end"]:
                self.ending = self.ending or self.ending_of(self.round.number)
            case [_, index, attempt, word, milliseconds]:
                known = self.marks.get(int(index))
                if not known or not known.is_final:  # A task settles once in a round.
                    self.marks[int(index)] = Mark(cast(Word, word), int(attempt), int(milliseconds) / 1000)

    def _is_settled(self, index: int) -> bool:
        """To be asked in the tasks' order, so that a failure has reached all that this one needs."""
        if self.is_done(index):
            return True
        mark = self.marks.get(index)
        if (mark and mark.word == "failed") or not self._blocked.isdisjoint(self._needs[index]):
            self._blocked.add(index)
        return index in self._blocked

    def _mark_path(self, round_number: int, index: int, mark: Mark) -> str:
        return self._path(f"{round_number:04}.{index:08}.{mark.attempts:04}.{mark.word}.{round(mark.seconds * 1000)}")

    def _path(self, name: str) -> str:
        return f"journals/{self.job.id}/{name}"
