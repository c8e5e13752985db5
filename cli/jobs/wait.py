"""`pctl wait`."""

import click

from pctl.cli.context import Context, example, job_argument, json_option, pass_context
from pctl.cli.jobs.following import follow, print_outcome, require_success
from pctl.cli.jobs.status import job_json, scores_json
from pctl.cli.terminal import print_json
from pctl.scheduler.journal import Journal


@click.command(epilog=example("pctl wait 20270102-101500-3fa9c1"))
@job_argument
@json_option
@pass_context
def wait(context: Context, job_id: str, as_json: bool) -> None:
    """Follow a job to its end. Ctrl-C only stops watching."""
    status = follow(context, journal := Journal.open(context.store, job_id))
    if as_json:
        print_json(job_json(status) | scores_json(journal))
    require_success(status)
    print_outcome(context, journal, err=as_json)
