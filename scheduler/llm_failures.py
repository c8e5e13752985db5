"""Rows for which the LLM gave no usable reply: when they fail a job, and how they come to be asked about again.

A task with such rows finishes, since it cannot know how the job's other shards fared. Its usable replies stay in the
store, so running it again pays only for those rows.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pctl.scheduler import task_results
from pctl.shared.params.augment import LlmReport
from pctl.shared.records.job import Job
from pctl.shared.records.tasks import Task
from pctl.shared.steps import STEPS
from pctl.shared.store import Store


def problem(store: Store, job: Job) -> str | None:
    """Why a job whose tasks are all done has failed, if it has."""
    for step in dict.fromkeys(task.step for task in _llm_tasks(job)):
        keys = [task.key for task in job.tasks_of(STEPS[step])]
        with ThreadPoolExecutor(8) as pool:
            reports: list[LlmReport] = list(pool.map(partial(task_results.report, store, STEPS[step]), keys))
        total = LlmReport(
            rows=sum(report.rows for report in reports),
            asked=sum(report.asked for report in reports),
            failed=sum(report.failed for report in reports),
            faults=sum((Counter(report.faults) for report in reports), Counter()),
        )
        if total.problem:
            return total.problem
    return None


def incomplete(store: Store, job: Job) -> set[str]:
    """The keys of the job's tasks whose results have failed rows."""
    keys = [task.key for task in _llm_tasks(job)]
    with ThreadPoolExecutor(8) as pool:
        results = zip(keys, pool.map(partial(task_results.find, store), keys), strict=True)
        return {key for key, result in results if result and LlmReport.model_validate(result.report).failed}


def ask_again(store: Store, job: Job) -> None:
    """Only for a user's submit or retry. If repairs did it too, two jobs that share a task would never end."""
    for key in incomplete(store, job):
        task_results.void(store, key)


def _llm_tasks(job: Job) -> list[Task]:
    """A vote of jobs takes their results as they are."""
    return [] if job.kind == "vote" else [task for task in job.tasks if task.queue == "llm" and task.is_known]
