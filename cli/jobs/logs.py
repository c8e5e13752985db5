"""`pctl logs`."""

from contextlib import suppress

import click

from pctl.cli import views
from pctl.cli.context import Context, example, job_argument, pass_context
from pctl.cli.jobs.following import watch
from pctl.cli.terminal import say
from pctl.scheduler import attempts
from pctl.scheduler.journal import Journal
from pctl.scheduler.status import job_status


@click.command(epilog=example("pctl logs -f 20270102-101500-3fa9c1"))
@job_argument
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the job ends.")
@pass_context
def logs(context: Context, job_id: str, follow: bool) -> None:
    """Print what each attempt at a job's tasks has logged."""
    journal = Journal.open(context.store, job_id)
    printed: dict[tuple[str, int], int] = {}
    whole: set[tuple[str, int]] = set()
    with suppress(KeyboardInterrupt):
        for status in watch(context, journal) if follow else [job_status(journal, context.settings)]:
            for task in status.tasks:
                for number in (each for each in range(1, task.attempts + 1) if (task.key, each) not in whole):
                    for place, line in attempts.read_log(context.store, task.key, number).items():
                        if place > printed.get((task.key, number), 0):
                            say(f"{views.name_of(task)} #{number} {line}")
                            printed[task.key, number] = place
                    if task.state != "running" or number < task.attempts:
                        whole.add((task.key, number))
        for trouble in views.troubles(status):
            say(trouble)
