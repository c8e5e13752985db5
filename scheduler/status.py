"""What a job is doing, for people and for scripts."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

from pctl.scheduler import attempts, jobs, slots
from pctl.scheduler.attempts import Beat
from pctl.scheduler.journal import Journal, Mark
from pctl.shared.records.job import State
from pctl.shared.records.tasks import Task
from pctl.shared.settings import Settings
from pctl.shared.steps import Queue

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
    troubled = [index for index, mark in journal.marks.items() if mark.word in ("failed", "unfinished")]
    for index in sorted(troubled, key=lambda index: tasks[index].state != "failed")[:_MOST_CAUSES]:
        tasks[index].cause = journal.cause(index)
    summary = jobs.summarise(journal, is_running=any(task.state == "running" for task in tasks))
    if journal.ending:
        return JobStatus(summary=summary, tasks=tasks, cause=journal.ending.cause)
    waiting = [journal.job.tasks[index] for index in journal.ready(running)]
    waiting_for = _waiting_for(journal, settings, waiting, any(task.progress for task in tasks))
    return JobStatus(summary=summary, tasks=tasks, waiting_for=waiting_for, seconds_left=_seconds_left(tasks))


def _task_status(journal: Journal, index: int, running: Mapping[str, int]) -> TaskStatus:
    task, mark = journal.job.tasks[index], journal.marks.get(index, Mark("unfinished", 0))
    state: State = "pending"
    number, progress = mark.attempts, None
    if mark.word != "unfinished":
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


def _waiting_for(journal: Journal, settings: Settings, waiting: list[Task], is_running: bool) -> str | None:
    workers = slots.living_workers(journal.store, settings) if waiting else []
    for task in {task.step: task for task in waiting}.values():
        queue, step, version = task.queue, task.step, task.version
        on_queue = [worker for worker in workers if queue in worker.queues]
        if not any(worker.can_run(task) for worker in on_queue):
            if on_queue or not journal.is_known:
                return f"a worker with version {version} of the {step} step. Run one, or submit the job again"
            if queue == "llm" and not (journal.round.local and settings.llm):
                return "a worker on the llm queue. Run `pctl worker` with PCTL_LLM_URL and PCTL_LLM_MODEL set"
            return (
                "the local worker to start"
                if journal.round.local
                else f"a worker on the {queue} queue. Run `pctl worker`"
            )
    return f"a worker on the {waiting[0].queue} queue to come free" if waiting and not is_running else None


def _seconds_left(tasks: list[TaskStatus]) -> float | None:
    """A task that has not started is taken to last as long as the others of its step, or no time if there are none."""
    lengths: defaultdict[str, list[float]] = defaultdict(list)
    under_way = []
    for task in tasks:
        if task.progress and (left := task.progress.seconds_left) is not None:
            under_way.append(left)
            lengths[task.step].append(task.seconds + left)
        elif task.state == "done" and task.seconds:
            lengths[task.step].append(task.seconds)
    typical = {step: fmean(seconds) for step, seconds in lengths.items()}
    to_start = [
        task for task in tasks if task.state in ("pending", "running") and not (task.progress and task.progress.rate)
    ]
    total = sum(under_way) + sum(typical.get(task.step, 0) for task in to_start)
    return max([total / max(1, sum(task.state == "running" for task in tasks)), *under_way]) or None
