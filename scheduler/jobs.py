"""The life of a job: submit, retry, repair, cancel and finish. Each step is safe to repeat, and to die in."""

import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial

from pctl.scheduler import llm_failures, routes, task_results
from pctl.scheduler.journal import Ending, Journal, Mark, Round
from pctl.scheduler.locks import holding
from pctl.scheduler.registry import models
from pctl.scheduler.routes import Fingerprint
from pctl.shared.errors import DamagedError, InputError
from pctl.shared.records.job import Job, JobKind, State
from pctl.shared.records.tasks import Result
from pctl.shared.settings import Settings
from pctl.shared.spec import Spec
from pctl.shared.store import Store


class Summary(Spec):
    """A job's line in `pctl status`. It is stored when the job ends, so that the list reads no finished graph."""

    id: str
    kind: JobKind
    title: str
    submitted: datetime
    state: State
    done: int
    total: int
    model: str | None = None


def submit(store: Store, settings: Settings, job: Job) -> Journal:
    """Call it holding the submit lock, from before the job's files were stored."""
    journal = Journal(store, job)
    llm_failures.ask_again(store, job)
    uses_llm = any(task.queue == "llm" for task in job.tasks)
    _begin(journal, 1, local=not settings.broker, llm=routes.fingerprint(store, settings.llm) if uses_llm else None)
    store.put(f"jobs/{job.id}", job.encode())  # Last, so that a job that exists is whole.
    return journal


def retry(journal: Journal, settings: Settings) -> None:
    """Give what has not finished new attempts. The job keeps its LLM endpoint, but may get another key for it."""
    current, local = journal.refresh().round, not settings.broker
    llm, ours = current.llm, routes.fingerprint(journal.store, settings.llm)
    if llm and ours and ours.endpoint == llm.endpoint:
        llm = ours
    elif llm and local and _asks_llm_again(journal):
        raise InputError(
            f"Job {journal.job.id} sends its texts only to the LLM endpoint that it was submitted with. Set "
            "PCTL_LLM_URL and PCTL_LLM_MODEL as they were then. To use another endpoint, submit the job again: what "
            "has finished is reused."
        )
    with holding(journal.store, settings, "submit"):
        llm_failures.ask_again(journal.store, journal.job)
        _begin(journal, journal.refresh().round.number + 1, local=local, llm=llm)


def repair(journal: Journal, settings: Settings, current: Round, damaged: Iterable[str]) -> None:
    """Void the results of the tasks whose files are damaged, and look again at what the job has left to do."""
    with holding(journal.store, settings, "submit"):
        for key in damaged:
            task_results.void(journal.store, key)
        _begin(journal, current.number + 1, local=current.local, llm=current.llm, retry_budget=current.retry_budget)
    if (ending := journal.ending_of(current.number)) and ending.state == "cancelled":
        cancel(journal)


def cancel(journal: Journal) -> None:
    while not journal.refresh().ending:  # A repair may start another round meanwhile.
        journal.end(journal.round.number, Ending(state="cancelled"))
    _close(journal)


def abandon(store: Store, job_id: str) -> None:
    """Cancel a job whose records cannot be read. `gc` then frees it."""
    store.delete(*(f"open/{entry.name}" for entry in store.list("open") if entry.name.rpartition(".")[0] == job_id))


def finish(journal: Journal, settings: Settings) -> None:
    """End the job if nothing is left to run, and publish its model."""
    current = journal.round
    number, state = journal.outcome()
    if state and not journal.ending:
        try:
            cause = llm_failures.problem(journal.store, journal.job) if state == "done" else None
            published = models.conclude(journal.store, journal.job) if state == "done" and not cause else None
            journal.end(number, Ending(state="failed" if cause else state, model=published, cause=cause))
        except DamagedError as error:
            repair(journal, settings, current, error.owners)
        journal.refresh()
    if journal.ending:
        _close(journal)


def find_done(store: Store, job: Job, *, asking_again: bool = False) -> dict[int, Mark]:
    """The tasks that are done already: they have a result, made from the inputs that they would be given now.

    With `asking_again` it is what a submit would find, which reuses no result with rows that the LLM failed at.
    """
    good: dict[str, Result] = {}
    incomplete = llm_failures.incomplete(store, job) if asking_again else set()
    waiting = [task for task in job.tasks if task.key not in incomplete]
    with ThreadPoolExecutor(8) as pool:
        while wave := [task for task in waiting if task.needs <= good.keys()]:
            waiting = [task for task in waiting if not task.needs <= good.keys()]
            for task, result in zip(
                wave, pool.map(partial(task_results.find, store), [task.key for task in wave]), strict=True
            ):
                if result and result.inputs == task_results.hashes(task_results.made_inputs(task, good)):
                    good[task.key] = result
    return {index: mark_for(good[task.key], job) for index, task in enumerate(job.tasks) if task.key in good}


def mark_for(result: Result, job: Job) -> Mark:
    return Mark("done" if result.job == job.id else "reused", result.attempt)


def all_ids(store: Store) -> list[str]:
    """Oldest first."""
    return [entry.name for entry in sorted(store.list("jobs"), key=lambda entry: entry.modified)]


def open_rounds(store: Store) -> dict[str, int]:
    """The latest round of each job that has not ended, oldest job first."""
    names = (entry.name.rpartition(".") for entry in store.list("open"))
    return {job_id: int(number) for job_id, _, number in names if number.isdecimal()}


def summarise(journal: Journal, is_running: bool = False) -> Summary:
    job, ending = journal.job, journal.ending
    started = is_running or any(mark.word != "reused" for mark in list(journal.marks.values()))
    return Summary(
        id=job.id,
        kind=job.kind,
        title=job.title,
        submitted=job.submitted,
        state=ending.state if ending else "running" if started else "pending",
        done=sum(map(journal.is_done, range(len(job.tasks)))),
        total=len(job.tasks),
        model=ending.model if ending else None,
    )


def stored_summary(store: Store, job_id: str) -> Summary | None:
    return store.read_if_intact(f"summaries/{job_id}", Summary)


def require_done(journal: Journal) -> None:
    job_id, state = journal.job.id, journal.ending.state if journal.ending else None
    if state is None:
        raise InputError(f"Job {job_id} has not finished. Follow it with `pctl wait {job_id}`.")
    if state != "done":
        raise InputError(f"Job {job_id} ended as {state}. `pctl retry {job_id}` runs what is missing.")


class OpenJobs:
    """The journals of the unfinished jobs, kept from one look to the next so that each graph is read once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._journals: dict[str, Journal] = {}

    def get(self, job_id: str) -> Journal | None:
        try:
            if journal := self._journals.get(job_id):
                return journal.refresh()
            return self._journals.setdefault(job_id, Journal.open(self._store, job_id))
        except InputError, DamagedError:  # Not written yet, removed, or unreadable.
            return None

    def all(self) -> list[Journal]:
        journals = {job_id: journal for job_id in open_rounds(self._store) if (journal := self.get(job_id))}
        self._journals = journals
        return list(journals.values())


def _asks_llm_again(journal: Journal) -> bool:
    done = find_done(journal.store, journal.job, asking_again=True)
    return any(task.queue == "llm" and index not in done for index, task in enumerate(journal.job.tasks))


def _begin(
    journal: Journal, number: int, *, local: bool, llm: Fingerprint | None, retry_budget: str | None = None
) -> None:
    found = find_done(journal.store, journal.job)
    journal.store.put(f"open/{journal.job.id}.{number:04}", b"")  # First, so that no round goes unseen.
    journal.begin(
        Round(number=number, retry_budget=retry_budget or uuid.uuid4().hex, local=local, found=found, llm=llm)
    )
    journal.refresh()


def _close(journal: Journal) -> None:
    number, summary = journal.round.number, summarise(journal)
    if summary.state not in ("pending", "running"):
        journal.store.put(f"summaries/{summary.id}", summary.encode())
        journal.store.delete(*(f"open/{summary.id}.{earlier:04}" for earlier in range(1, number + 1)))
