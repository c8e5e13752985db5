"""`pctl status`."""

import time
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any

import click
from rich.console import Group, RenderableType
lazy from rich.live import Live

from pctl.cli import views
from pctl.cli.context import Context, complete_job, example, json_option, pass_context
from pctl.cli.terminal import console, print_json
from pctl.scheduler import jobs, slots
from pctl.scheduler.dispatch import Dispatch, advance, dispatch_for
from pctl.scheduler.journal import Journal
from pctl.scheduler.registry import models
from pctl.scheduler.status import JobStatus, job_status
from pctl.shared.errors import DamagedError, InputError

_RECENT = 15


@click.command(epilog=example("pctl status --watch"))
@click.argument("job_id", metavar="[JOB]", required=False, shell_complete=complete_job)
@click.option("--watch", is_flag=True, help="Keep it up to date, until Ctrl-C or the end of JOB.")
@click.option("--all", "every", is_flag=True, help=f"List every job, not only the unfinished and the last {_RECENT}.")
@json_option
@pass_context
def status(context: Context, job_id: str | None, watch: bool, every: bool, as_json: bool) -> None:
    """Show the jobs and workers, or one job's tasks."""
    board = _Board(context, job_id, every)
    if not watch:
        print_json(board.as_json()) if as_json else console().print(board.view())
        return
    out = console()
    if out.is_terminal and not as_json:
        out.print("Ctrl-C stops watching. Jobs go on.", style="dim")
    with (
        suppress(KeyboardInterrupt),
        Live(console=out, auto_refresh=False) if out.is_terminal else nullcontext() as live,
    ):
        while True:
            if as_json:
                print_json(board.as_json())
            else:
                live.update(board.view(), refresh=True) if live else out.print(board.view())
            if job_id and board.journals[job_id].ending:
                return
            time.sleep(2)


def job_json(status: JobStatus) -> dict[str, Any]:
    details = {"tasks": status.tasks, "waiting_for": status.waiting_for, "seconds_left": status.seconds_left}
    return status.summary.model_dump() | details | {"cause": status.cause}


def scores_json(journal: Journal) -> dict[str, Any]:
    model = models.made_by(journal)
    return model.model_dump(include={"evaluation", "cross_validation"}) if model else {}


class _Board:
    def __init__(self, context: Context, job_id: str | None, every: bool) -> None:
        self._store, self._settings, self._job_id, self._every = context.store, context.settings, job_id, every
        self.journals: dict[str, Journal] = {}
        self._unreadable: dict[str, str] = {}

    @cached_property
    def _dispatch(self) -> Dispatch:
        return dispatch_for(self._store, self._settings)

    def as_json(self) -> dict[str, Any]:
        if self._job_id:
            detailed, journal = self._detailed(self._job_id), self.journals[self._job_id]
            return job_json(detailed) | scores_json(journal) | {"notes": journal.job.all_notes}
        listed = [{name: value for name, value in job_json(each).items() if name != "tasks"} for each in self._listed()]
        return {
            "jobs": listed,
            "unreadable": self._unreadable,
            "workers": slots.living_workers(self._store, self._settings),
        }

    def view(self) -> Group:
        if self._job_id:
            parts: list[RenderableType] = [*views.job_view(self._detailed(self._job_id), every_task=True)]
            journal = self.journals[self._job_id]
            if model := models.made_by(journal):
                parts += [views.line(""), *views.evaluation_view(model)]
            parts += map(views.line, journal.job.all_notes)
        else:
            listed = self._listed()
            parts = [*views.jobs_view(listed)] if listed else []
            parts += (views.line(f"Job {job_id} cannot be read: {why}") for job_id, why in self._unreadable.items())
            parts = parts or [views.line(f"There are no jobs in {self._store.url}.")]
        if workers := slots.living_workers(self._store, self._settings):
            parts += [views.line(""), *views.workers_view(workers)]
        return Group(*parts)

    def _listed(self) -> list[JobStatus]:
        ids, unfinished = jobs.all_ids(self._store), jobs.open_rounds(self._store)
        statuses, self._unreadable = [], {}
        for job_id in (each for each in ids if self._every or each in unfinished or each in ids[-_RECENT:]):
            try:
                summary = None if job_id in unfinished else jobs.stored_summary(self._store, job_id)
                is_enough = summary and summary.state != "failed"
                statuses.append(JobStatus(summary=summary) if summary and is_enough else self._detailed(job_id))
            except (DamagedError, InputError) as error:
                self._unreadable[job_id] = str(error)
        return statuses

    def _detailed(self, job_id: str) -> JobStatus:
        journal = self.journals[job_id].refresh() if job_id in self.journals else Journal.open(self._store, job_id)
        self.journals[job_id] = journal
        if journal.round.local and not journal.ending and not self._settings.broker:
            # The local worker does not survive a restart of the machine, and nobody else would start another.
            advance(journal, self._settings, self._dispatch)
        return job_status(journal, self._settings)
