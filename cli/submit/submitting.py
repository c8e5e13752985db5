"""What every `pctl submit` command does with its plan: show it, or store it, dispatch it and follow it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from rich.console import Group

from pctl.cli import views
from pctl.cli.context import Context
from pctl.cli.jobs.following import (
    follow,
    print_outcome,
    require_success,
    start_job,
    tell_failure,
    warn_of_unusable_gpus,
)
from pctl.cli.jobs.results import Choices, check_out, write_out
from pctl.cli.jobs.status import job_json, scores_json
from pctl.cli.submit.dry_run import show_plan, show_sweep
from pctl.cli.terminal import console, print_json, say
from pctl.scheduler import jobs
from pctl.scheduler.journal import Journal
from pctl.scheduler.locks import holding
from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.registry import models
from pctl.scheduler.status import JobStatus, job_status
from pctl.shared.errors import InputError
from pctl.shared.records.job import Job
from pctl.shared.records.model import Model
from pctl.shared.store.transfer import temporary_folder
from pctl.shared.tables.writers.results import check_output


@dataclass(frozen=True, kw_only=True)
class SubmitOptions:
    wait: bool
    dry_run: bool
    as_json: bool
    out: Path | None = None

    @property
    def waits(self) -> bool:
        return self.wait or bool(self.out)


def submit_plans(
    context: Context,
    how: SubmitOptions,
    *plans: Callable[[Graph], Job],
    check: Callable[[list[Job]], None] = lambda jobs: None,
) -> None:
    """Several plans are a sweep. None is submitted unless all can be, and `check` passes them together."""
    store, settings = context.store, context.settings
    if how.out:
        check_output(how.out, [])  # Before a long dump is read.
    with planning(context, how) as new_graph:
        graphs = [new_graph() for _ in plans]
        planned = [(graph, plan(graph)) for graph, plan in zip(graphs, plans, strict=True)]
        check([job for _, job in planned])
        if how.out:
            check_out(planned[0][1], how.out)
        if how.dry_run:
            if len(plans) > 1:
                show_sweep(planned, as_json=how.as_json)
            else:
                show_plan(*planned[0], as_json=how.as_json)
            return
        context.submitting = [*(context.submitting or ()), *(job.id for _, job in planned)]
        journals = [jobs.submit(store, settings, job) for _, job in planned]
    _start_and_follow(context, how, journals)


@contextmanager
def planning(context: Context, how: SubmitOptions) -> Iterator[Callable[[], Graph]]:
    """It gives a maker of graphs. Their jobs must be submitted before it ends, as it keeps `gc` away."""
    store, settings = context.store, context.settings
    with temporary_folder() as scratch, nullcontext() if how.dry_run else holding(store, settings, "submit"):
        yield lambda: Graph(store, settings, scratch, dry_run=how.dry_run)


def _start_and_follow(context: Context, how: SubmitOptions, journals: Sequence[Journal]) -> None:
    for journal in [] if how.as_json else journals:
        say(journal.job.id)
    for note in dict.fromkeys(note for journal in journals for note in journal.job.all_notes):
        say(note, err=True)
    warn_of_unusable_gpus(context, journals)
    for journal in journals:
        start_job(context, journal)
    if not (how.waits or how.as_json):
        return
    statuses = [_report(context, how, journal) for journal in journals]
    if how.waits and len(journals) > 1:
        _compare(statuses, journals)
    elif how.waits:
        require_success(statuses[0])
        if how.out:
            write_out(context, journals[0], how.out, Choices())
        print_outcome(context, journals[0], err=True)


def _report(context: Context, how: SubmitOptions, journal: Journal) -> JobStatus:
    status = follow(context, journal) if how.waits else job_status(journal, context.settings)
    if how.as_json:
        print_json(job_json(status) | scores_json(journal))
    return status


def _compare(statuses: Sequence[JobStatus], journals: Sequence[Journal]) -> None:
    failures = list(map(tell_failure, statuses))
    trials = zip((status.summary for status in statuses), map(models.made_by, journals), strict=True)
    console(err=True).print(Group(*views.sweep_view(trials)))
    if any(failures):
        sys.exit(1)


def model_to_use(context: Context, how: SubmitOptions, reference: str) -> Model:
    """A model whose first version is still being trained is waited for, by a command that waits anyway."""
    training = [
        each
        for each in jobs.OpenJobs(context.store).all()
        if each.job.publishes and each.job.model and each.job.model.name == reference
    ]
    if training and not models.references(context.store, reference):
        job_id = training[0].job.id
        if how.dry_run or not how.waits:
            raise InputError(
                f"The model {reference!r} is still being trained. Add --wait, or run `pctl wait {job_id}` first."
            )
        say(f"Waiting for job {job_id}, which trains {reference}.", err=True)
        try:
            require_success(follow(context, training[0]))
        except SystemExit:
            say("No new job was queued.", err=True)
            raise
        print_outcome(context, training[0], err=True)
    elif training:
        say(
            f"Job {training[0].job.id} is training a later version of {reference}. Using the latest finished one.",
            err=True,
        )
    return models.find(context.store, reference)
