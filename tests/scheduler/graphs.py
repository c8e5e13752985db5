"""Small jobs whose tasks are settled by hand, with no worker."""

from datetime import UTC, datetime

from pctl.scheduler import jobs, task_results
from pctl.scheduler.journal import Mark
from pctl.shared import steps
from pctl.shared.params.evaluation import JoinFoldsParams
from pctl.shared.records.files import Stored
from pctl.shared.records.job import Job
from pctl.shared.records.tasks import Output, Result, Task
from pctl.shared.settings import Settings

SETTINGS = Settings.from_environment({"PCTL_SILENCE_SECONDS": "2"})


def submit(store, needs, job_id="job", **goals):
    """`needs` has, for each task, the places of the tasks that it needs."""
    tasks = []
    for number, earlier in enumerate(needs):
        tasks.append(
            Task.of(
                steps.JOIN_FOLDS,
                JoinFoldsParams(files=[str(number)]),
                {str(place): Output(task=tasks[place].key) for place in earlier},
            )
        )
    job = Job(id=job_id, kind="augment", title="", submitted=datetime.now(UTC), tasks=tasks, **goals)
    return jobs.submit(store, SETTINGS, job)


def complete(journal, index, content="a"):
    store, task = journal.store, journal.job.tasks[index]
    made = task_results.made_inputs(task, {key: task_results.require(store, key) for key in task.needs})
    store.put(f"files/{task.key}/{content}", content.encode())
    output = Stored(owner=task.key, files={"file": content})
    task_results.record(
        store,
        task.key,
        Result(output=output, inputs=task_results.hashes(made), report={}, job=journal.job.id, attempt=1),
    )
    journal.mark(journal.round.number, index, Mark("done", 1))
    jobs.finish(journal.refresh(), SETTINGS)
