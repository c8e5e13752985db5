"""What every `pctl submit` command does with its plan: show it, or store it, dispatch it and follow it."""

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pctl.cli.context import Context
from pctl.cli.following import follow, print_outcome, require_success, set_going
from pctl.cli.results import check_out, write_out
from pctl.cli.status import job_json
from pctl.cli.terminal import console, duration, print_json, say, table
from pctl.scheduler import jobs, models
from pctl.scheduler.locks import holding
from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.status import job_status
from pctl.shared.errors import InputError
from pctl.shared.job import Job
from pctl.shared.model import Model
from pctl.shared.tables.results import check_output

_MOST_TASKS = 60


@dataclass(frozen=True, kw_only=True)
class Manner:
    wait: bool
    dry_run: bool
    as_json: bool
    out: Path | None = None


def carry_out(context: Context, manner: Manner, plan: Callable[[Graph], Job]) -> None:
    store, settings = context.store, context.settings
    if manner.out:
        check_output(manner.out, [])  # Before a long dump is read.
    with TemporaryDirectory() as scratch, nullcontext() if manner.dry_run else holding(store, settings, "submit"):
        job = plan(graph := Graph(store, settings, Path(scratch), dry_run=manner.dry_run))
        if manner.out:
            check_out(job, manner.out)
        if manner.dry_run:
            return _show_plan(graph, job, as_json=manner.as_json)
        journal = jobs.submit(store, settings, job)
    waits = manner.wait or manner.out
    if not manner.as_json:
        say(job.id)
    for note in job.notes:
        say(note, err=True)
    set_going(context, journal)
    status = follow(context, journal) if waits else None
    if manner.as_json:
        print_json(job_json(status or job_status(journal, settings)))
    if status:
        require_success(status)
        if manner.out:
            write_out(context, journal, manner.out)
        print_outcome(context, journal, err=True)
    return None


def model_to_use(context: Context, manner: Manner, reference: str) -> Model:
    """A model whose first version is still being trained is waited for, by a command that waits anyway."""
    training = [
        each for each in jobs.OpenJobs(context.store).all() if each.job.model and each.job.model.name == reference
    ]
    if training and not models.references(context.store, reference):
        job_id = training[0].job.id
        if manner.dry_run or not (manner.wait or manner.out):
            raise InputError(
                f"The model {reference!r} is still being trained. Add --wait, or run `pctl wait {job_id}` first."
            )
        say(f"Waiting for job {job_id}, which trains {reference}.", err=True)
        require_success(follow(context, training[0]))
        print_outcome(context, training[0], err=True)
    elif training:
        say(
            f"Job {training[0].job.id} is training a later version of {reference}. Using the latest finished one.",
            err=True,
        )
    return models.find(context.store, reference)


def _show_plan(graph: Graph, job: Job, *, as_json: bool) -> None:
    done = {job.tasks[index].key for index in jobs.survey(graph.store, job)}
    calls = sum(count for key, count in graph.llm_calls.items() if key not in done)
    shards = job.predictions.shards if job.predictions and job.kind != "train" else ()
    rows, seconds = sum(shard.size for shard in shards), _seconds_to_score(graph, job, done)
    if as_json:
        tasks = [
            {"key": task.key, "step": task.step, "title": task.title, "queue": task.queue, "needs": sorted(task.needs)}
            | {"state": "done" if task.key in done else "pending", "reused": task.key in done}
            for task in job.tasks
        ]
        figures = {"rows": rows, "shards": len(shards), "llm_calls": calls, "seconds": seconds}
        return print_json({"kind": job.kind, "tasks": tasks, "notes": job.notes} | figures)
    if len(job.tasks) <= _MOST_TASKS:
        places = {task.key: place for place, task in enumerate(job.tasks, 1)}
        lines = [
            (places[task.key], task.step, task.title, task.queue, after, "done" if task.key in done else "to run")
            for task in job.tasks
            for after in [",".join(map(str, sorted(places[key] for key in task.needs)))]
        ]
        console().print(table([">#", "Step", "~Task", "Queue", "~After", "State"], lines))
    else:
        totals, reused = (
            Counter(task.step for task in job.tasks),
            Counter(task.step for task in job.tasks if task.key in done),
        )
        console().print(
            table(["Step", ">Tasks", ">Done"], [(step, total, reused[step]) for step, total in totals.items()])
        )
    facts = [
        *job.notes,
        f"{rows:,} rows in {len(shards):,} shard{'s' * (len(shards) > 1)}." if shards else "",
        f"Up to {calls:,} LLM calls." if graph.llm_calls else "",
        f"About {duration(seconds)} on one worker like the last, once the members are loaded." if seconds else "",
        f"{len(job.tasks) - len(done):,} of {len(job.tasks):,} tasks would run. Nothing was submitted.",
    ]
    return say("\n".join(filter(None, facts)))


def _seconds_to_score(graph: Graph, job: Job, done: set[str]) -> float | None:
    if not job.predictions or not job.predictions.model:
        return None
    pace = models.seconds_per_row(graph.store, job.predictions.model)
    return pace and pace * sum(shard.size for shard in job.predictions.shards if shard.votes.task not in done)
