"""`pctl retry`."""

import click

from pctl.cli.context import Context, example, job_argument, pass_context
from pctl.cli.jobs.following import follow, print_outcome, require_success, start_job, warn_of_unusable_gpus
from pctl.cli.terminal import say
from pctl.scheduler import jobs, llm_failures
from pctl.scheduler.journal import Journal


@click.command(epilog=example("pctl retry 20270102-101500-3fa9c1 --wait"))
@job_argument
@click.option("--wait", "waiting", is_flag=True, help="Follow the job to its end.")
@pass_context
def retry(context: Context, job_id: str, waiting: bool) -> None:
    """Run what a failed or cancelled job did not finish, and ask the LLM again about the rows it failed at."""
    journal = Journal.open(context.store, job_id)
    # A training job that is done has published its model, and a retry would publish another.
    has_failed_rows = not journal.job.model and llm_failures.incomplete(context.store, journal.job)
    if jobs.summarise(journal).state != "done" or has_failed_rows:
        jobs.retry(journal, context.settings)
        warn_of_unusable_gpus(context, [journal])
        start_job(context, journal)
    summary = jobs.summarise(journal)
    say(f"Job {job_id} has {summary.total - summary.done:,} of its {summary.total:,} tasks left to run.")
    if waiting:
        require_success(follow(context, journal))
        print_outcome(context, journal, err=False)
