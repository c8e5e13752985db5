"""What a job is doing, for people and for scripts."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from pctl.scheduler import attempts, jobs, routes, slots
from pctl.scheduler.attempts import Beat
from pctl.scheduler.journal import Journal, Mark
from pctl.scheduler.slots import WorkerInfo
from pctl.shared.records.job import State
from pctl.shared.settings import Settings
from pctl.shared.steps import QUEUES, Queue

_MOST_CAUSES = 50  # Each costs a request. `pctl logs` has them all.


@dataclass(kw_only=True, slots=True)
class TaskStatus:
    key: str
    step: str
    title: str
    queue: Queue
    state: State
    attempts: int
    reused: bool
    seconds: float
    cause: str | None = None
    """Why its latest attempt did not finish."""
    progress: Beat | None = None


@dataclass(kw_only=True)
class JobStatus:
    summary: jobs.Summary
    tasks: list[TaskStatus] = field(default_factory=list)
    cause: str | None = None
    """Why the job failed, if none of its tasks did."""
    waiting_for: str | None = None
    seconds_left: float | None = None


def job_status(journal: Journal, settings: Settings) -> JobStatus:
    """Give it a journal that is fresh."""
    running = {} if journal.ending and journal.ending.state == "done" else attempts.running(journal.store, settings)
    tasks = [_task_status(journal, index, running) for index in range(len(journal.job.tasks))]
    troubled = [index for index, mark in journal.marks.items() if mark.word not in ("done", "reused")]
    for index in sorted(troubled, key=lambda index: tasks[index].state != "failed")[:_MOST_CAUSES]:
        tasks[index].cause = journal.cause(index)
    summary = jobs.summarise(journal, is_running=any(task.state == "running" for task in tasks))
    if journal.ending:
        return JobStatus(summary=summary, tasks=tasks, cause=journal.ending.cause)
    workers = slots.living_workers(journal.store, settings)
    return JobStatus(
        summary=summary,
        tasks=tasks,
        waiting_for=_waiting_for(journal, settings, tasks, journal.ready(running), workers),
        seconds_left=seconds_left(journal, tasks, workers),
    )


def _task_status(journal: Journal, index: int, running: Mapping[str, int]) -> TaskStatus:
    task, mark = journal.job.tasks[index], journal.marks.get(index, Mark("unfinished", 0))
    state: State = "pending"
    number, progress = mark.attempts, None
    if mark.is_final:
        state = "failed" if mark.word == "failed" else "done"
    elif journal.ending:
        state = "cancelled" if journal.ending.state == "cancelled" else "pending"
        number = running.get(task.key, number)
    elif running.get(task.key, 0) > mark.attempts:
        state, number = "running", running[task.key]
        progress = attempts.read_beat(journal.store, task.key, number)
    return TaskStatus(
        key=task.key,
        step=task.step,
        title=task.title,
        queue=task.queue,
        state=state,
        attempts=number,
        reused=mark.word == "reused",
        seconds=progress.seconds if progress else mark.seconds,
        progress=progress,
    )


def _waiting_for(
    journal: Journal, settings: Settings, tasks: list[TaskStatus], waiting: list[int], workers: list[WorkerInfo]
) -> str | None:
    served = {route for worker in workers for route in worker.routes}
    for index in waiting:
        queue, route = tasks[index].queue, journal.route(index)
        if route in served:
            continue
        if not journal.round.local:
            endpoint = " with the PCTL_LLM_URL and PCTL_LLM_MODEL that the job was submitted with" * (queue == "llm")
            return f"a worker on the {queue} queue. Run `pctl worker`{endpoint}"
        if route in routes.served(journal.store, QUEUES, settings.llm):
            return "the local worker to start"
        return "its own LLM endpoint. Run `pctl wait` with the PCTL_LLM_* settings that the job was submitted with"
    for index in waiting:
        if index in journal.marks and journal.marks[index].word == "declined":
            return f"another worker on the {tasks[index].queue} queue, whose machine can run {tasks[index].step}"
    if waiting and not any(task.progress for task in tasks):
        return f"a worker on the {tasks[waiting[0]].queue} queue to come free"
    return None


def seconds_left(journal: Journal, tasks: list[TaskStatus], workers: list[WorkerInfo]) -> float | None:
    """The time that the busiest route needs, or None while no task has shown its speed.

    A task is taken to last as long, for its cost, as the others of its step, or no time if there are none.
    """
    seconds, costs = defaultdict[str, float](float), defaultdict[str, float](float)
    measured = [task.progress.seconds_left if task.progress else None for task in tasks]
    for planned, task, left in zip(journal.job.tasks, tasks, measured, strict=True):
        if left is not None or (task.state == "done" and task.seconds):
            seconds[task.step] += task.seconds + (left or 0)
            costs[task.step] += planned.cost
    by_route = defaultdict[str, list[float]](list)
    for index, (planned, task, left) in enumerate(zip(journal.job.tasks, tasks, measured, strict=True)):
        if task.state in ("pending", "running"):
            expected = planned.cost * seconds[task.step] / (costs[task.step] or 1)
            by_route[journal.route(index)].append(max(0, expected - task.seconds) if left is None else left)
    sharing = Counter(route for worker in workers for route in worker.routes)
    needs = (max(sum(times) / max(1, sharing[route]), *times) for route, times in by_route.items())
    return max(needs, default=0) or None
