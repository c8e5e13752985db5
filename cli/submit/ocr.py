"""`pctl submit ocr`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from pctl.cli import context as shared
from pctl.cli.context import Context, example, pass_context
from pctl.cli.submit.options import column_options, out_option, shard_rows_option, submit_options
from pctl.cli.submit.submitting import SubmitOptions, submit_plans
from pctl.scheduler.plans.pictures import plan_ocr


@click.command(epilog=example("pctl submit ocr memes.zip --out texts.csv"))
@click.argument("dumps", metavar="DUMP...", nargs=-1, required=True, type=click.Path())
@out_option
@column_options
@shared.keep_option
@shared.picture_options
@shard_rows_option
@submit_options
@pass_context
def ocr(context: Context, /, dumps: Sequence[str], shard_rows: int, **options: Any) -> None:
    """Read the text in pictures, into rows of id, text and status that any command takes as a dump."""
    columns = replace(shared.pop_columns(options), pictures=True)
    submit_plans(context, SubmitOptions(**options), lambda graph: plan_ocr(graph, dumps, columns, shard_rows))
