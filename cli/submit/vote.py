"""`pctl submit vote`."""

from collections.abc import Sequence
from typing import Any

import click

from pctl.cli import context as shared
from pctl.cli.context import Context, Numbers, Positive, example, pass_context
from pctl.cli.submit.options import out_option, submit_options
from pctl.cli.submit.submitting import SubmitOptions, submit_plans
from pctl.scheduler import jobs
from pctl.scheduler.journal import Journal
from pctl.scheduler.plans.scoring import plan_vote


@click.command(
    epilog=example("pctl submit vote 20270102-101500-3fa9c1 20270102-103000-77b2e0 --weights 2,1 --out both.csv")
)
@click.argument("job_ids", metavar="JOB...", nargs=-1, required=True, shell_complete=shared.complete_job)
@click.option("--weights", type=Numbers(Positive(1e6)), metavar="2,1", help="One for each job. By default equal.")
@out_option
@submit_options
@pass_context
def vote(context: Context, /, job_ids: Sequence[str], weights: Sequence[float] | None, **options: Any) -> None:
    """Soft-vote finished scoring jobs of the same dump."""
    journals = [Journal.open(context.store, job_id) for job_id in job_ids]
    for journal in journals:
        jobs.require_done(journal)
    submit_plans(
        context,
        SubmitOptions(**options),
        lambda graph: plan_vote(graph, [each.job for each in journals], weights or ()),
    )
