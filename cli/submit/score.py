"""`pctl submit score`."""

from collections.abc import Sequence
from typing import Any

import click

from pctl.cli import context as shared
from pctl.cli.context import Context, example, pass_context
from pctl.cli.submit.options import column_options, out_option, shard_rows_option, submit_options
from pctl.cli.submit.submitting import SubmitOptions, model_to_use, submit_plans
from pctl.scheduler.plans.scoring import ScoreRequest, plan_scoring
from pctl.shared.params.common import Precision, Reads


@click.command(epilog=example("pctl submit score dump.csv.gz --model memes --keep url --out scored.csv"))
@click.argument("dumps", metavar="DUMP...", nargs=-1, required=True, type=click.Path())
@click.option("--model", required=True, metavar="NAME[@VERSION]", shell_complete=shared.complete_model)
@out_option
@column_options
@shared.keep_option
@shared.picture_options
@click.option("--translate", is_flag=True, help="Have the LLM put the rows that are not English into English first.")
@shared.spans_option
@shared.reads_option
@shared.precision_option
@shard_rows_option
@submit_options
@pass_context
def score(
    context: Context,
    /,
    dumps: Sequence[str],
    model: str,
    translate: bool,
    spans: bool,
    reads: Reads | None,
    precision: Precision,
    shard_rows: int,
    **options: Any,
) -> None:
    """Score tables, pictures, folders, archives or s3:// objects. Every row comes back, in its place."""
    columns = shared.pop_columns(options)
    how = SubmitOptions(**options)
    request = ScoreRequest(
        dumps=dumps,
        model=model_to_use(context, how, model),
        columns=columns,
        shard_rows=shard_rows,
        translate=translate,
        spans=spans,
        precision=precision,
        reads=reads,
    )
    submit_plans(context, how, lambda graph: plan_scoring(graph, request))
