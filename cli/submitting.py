"""What every `pctl submit` command does with its plan: show it, or store it, dispatch it and follow it."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pctl.cli.context import Context
from pctl.cli.dry_run import show_plan
from pctl.cli.following import follow, print_outcome, require_success, set_going
from pctl.cli.results import check_out, write_out
from pctl.cli.status import job_json
from pctl.cli.terminal import print_json, say
from pctl.scheduler import jobs, models
from pctl.scheduler.locks import holding
from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.status import job_status
from pctl.shared.errors import InputError
from pctl.shared.job import Job
from pctl.shared.model import Model
from pctl.shared.tables.results import check_output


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
            show_plan(graph, job, as_json=manner.as_json)
            return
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
