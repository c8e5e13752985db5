"""`pctl cancel`."""

import click

from pctl.cli.context import Context, example, job_argument, pass_context
from pctl.cli.terminal import say
from pctl.scheduler import jobs
from pctl.scheduler.journal import Journal
from pctl.shared.errors import DamagedError


@click.command(epilog=example("pctl cancel 20270102-101500-3fa9c1"))
@job_argument
@pass_context
def cancel(context: Context, job_id: str) -> None:
    """Stop a job. Its finished tasks are kept, and so are those that another job wants."""
    try:
        jobs.cancel(journal := Journal.open(context.store, job_id))
    except DamagedError as error:
        jobs.abandon(context.store, job_id)
        say(f"{error} Job {job_id} is cancelled, and `pctl gc` can free it.")
        return
    state = jobs.summarise(journal).state
    say(f"Job {job_id} is cancelled." if state == "cancelled" else f"Job {job_id} had already ended, as {state}.")
