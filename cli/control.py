"""`pctl wait`, `cancel` and `retry`."""

import click

from pctl.cli.context import Context, example, job_argument, json_option, pass_context
from pctl.cli.following import follow, print_outcome, require_success, set_going
from pctl.cli.status import job_json, scores_json
from pctl.cli.terminal import print_json, say
from pctl.scheduler import jobs
from pctl.scheduler.journal import Journal

_JOB = "20270102-101500-3fa9c1"


@click.command(epilog=example(f"pctl wait {_JOB}"))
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


@click.command(epilog=example(f"pctl cancel {_JOB}"))
@job_argument
@pass_context
def cancel(context: Context, job_id: str) -> None:
    """Stop a job. Its finished tasks are kept, and so are those that another job wants."""
    jobs.cancel(journal := Journal.open(context.store, job_id))
    state = jobs.summarise(journal).state
    say(f"Job {job_id} is cancelled." if state == "cancelled" else f"Job {job_id} had already ended, as {state}.")


@click.command(epilog=example(f"pctl retry {_JOB} --wait"))
@job_argument
@click.option("--wait", "waiting", is_flag=True, help="Follow the job to its end.")
@pass_context
def retry(context: Context, job_id: str, waiting: bool) -> None:
    """Run what a failed or cancelled job did not finish."""
    journal = Journal.open(context.store, job_id)
    if jobs.summarise(journal).state != "done":
        jobs.retry(journal, context.settings)
        set_going(context, journal)
    summary = jobs.summarise(journal)
    say(f"Job {job_id} has {summary.total - summary.done:,} of its {summary.total:,} tasks left to run.")
    if waiting:
        require_success(follow(context, journal))
        print_outcome(context, journal, err=False)
