"""Following a job to its end. Whoever follows a job also reconciles it."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

from rich.console import Group
from rich.live import Live

from pctl.cli import views
from pctl.cli.context import Context
from pctl.cli.terminal import console, duration, say
from pctl.scheduler import slots
from pctl.scheduler.dispatch import advance, dispatch_for
from pctl.scheduler.journal import Journal
from pctl.scheduler.registry import models
from pctl.scheduler.status import JobStatus, job_status
from pctl.shared.errors import UnavailableError
lazy from pctl.scheduler.outputs.tables import job_counts

_LINE_SECONDS = 30  # Between progress lines, when they go to a file.


def start_job(context: Context, journal: Journal) -> None:
    try:
        advance(journal, context.settings, dispatch_for(context.store, context.settings, starting=True))
    except UnavailableError as error:
        say(f"{error} The job is stored, and workers take it up as soon as they can.", err=True)


def warn_of_unusable_gpus(context: Context, journals: Iterable[Journal]) -> None:
    """A background worker has no terminal to say it on."""
    if any(journal.round.local and "gpu" in journal.routes_left() for journal in journals):
        cards, problems = slots.find_gpus(context.settings)
        if problems:
            say(" ".join(problems) if cards else slots.why_cpu(context.settings), err=True)


def watch(context: Context, journal: Journal) -> Iterator[JobStatus]:
    """The job's status, again and again until it has ended. An outage is told once, and waited out."""
    dispatch = dispatch_for(context.store, context.settings)
    told, sent = "", time.monotonic() - context.settings.heartbeat
    while True:
        began = time.monotonic()
        try:
            yield (status := job_status(journal.refresh(), context.settings))
            if status.summary.state not in ("pending", "running"):
                return
            if began - sent >= context.settings.heartbeat:
                sent = began
                advance(journal, context.settings, dispatch)
                told = ""
        except UnavailableError as error:
            if not told:
                say(told := f"{error} Still trying.", err=True)
        time.sleep(min(3.0, max(0.2, 20 * (time.monotonic() - began))))  # Watching must not crowd out the work.


def follow(context: Context, journal: Journal) -> JobStatus:
    """Show progress on standard error. Exits with 1 unless the job ends as done."""
    job_id, errors = journal.job.id, console(err=True)
    try:
        with Live(console=errors, transient=True, auto_refresh=False) if errors.is_terminal else nullcontext() as live:
            last = time.monotonic()
            for status in watch(context, journal):
                if live:
                    live.update(Group(*views.job_view(status, every_task=False)), refresh=True)
                elif time.monotonic() - last > _LINE_SECONDS:
                    last = time.monotonic()
                    left = [f"About {duration(status.seconds_left)} left."] if status.seconds_left else []
                    done = f"{status.summary.done:,} of {status.summary.total:,} tasks done."
                    running = [
                        f"{views.name_of(task)}: {task.progress.activity}." for task in status.tasks if task.progress
                    ]
                    say(" ".join([done, *left, *running[:2], *views.troubles(status)]), err=True)
    except KeyboardInterrupt:
        say(f"The job goes on. `pctl wait {job_id}` follows it, and `pctl cancel {job_id}` stops it.", err=True)
        sys.exit(130)
    return status


def require_success(status: JobStatus) -> None:
    if tell_failure(status):
        sys.exit(1)


def tell_failure(status: JobStatus) -> bool:
    """Whether there was one."""
    if (job := status.summary).state != "done":
        for trouble in views.troubles(status):
            say(trouble, err=True)
        ended = "failed" if job.state == "failed" else "was cancelled"
        say(
            f"Job {job.id} {ended}. Its {job.done:,} finished tasks are kept: `pctl retry {job.id}` runs the rest.",
            err=True,
        )
    return job.state != "done"


def print_outcome(context: Context, journal: Journal, *, err: bool) -> None:
    out, total = console(err=err), job_counts(context.store, journal.job)
    for step, counts in total.counts.items():
        say(f"{step}: {views.listed(counts).replace('_', ' ')}.", err=err)
    if model := models.made_by(journal):
        out.print(Group(*views.evaluation_view(model)))
        if journal.job.publishes:
            say(f"Trained the model {model.reference}.", err=err)
    elif journal.job.texts:
        say(f"The job has {total.statuses.total():,} rows: {views.listed(total.statuses)}.", err=err)
    elif journal.job.predictions:
        out.print(Group(*views.counts_view(total.statuses, total.labels)))
        if total.precisions:
            say(f"Precision: {' and '.join(sorted(total.precisions))}.", err=err)
