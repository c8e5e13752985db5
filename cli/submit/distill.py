"""`pctl submit distill`."""

from typing import Any

import click

from pctl.cli import context as shared
from pctl.cli.context import Context, example, pass_context
from pctl.cli.submit.options import (
    column_options,
    data_files,
    files_option,
    labels_column_option,
    set_option,
    submit_options,
)
from pctl.cli.submit.submitting import SubmitOptions, model_to_use, submit_plans
from pctl.scheduler.plans.distilling import DistillRequest, plan_distilling
from pctl.shared.params.distill import STUDENTS


@click.command(epilog=example("pctl submit distill --model memes --unlabelled dump.csv --name memes-small --wait"))
@click.option(
    "--model", required=True, metavar="NAME[@VERSION]", shell_complete=shared.complete_model, help="The teacher."
)
@click.option(
    "--unlabelled",
    required=True,
    multiple=True,
    type=click.Path(),
    metavar="FILE",
    help="Texts like those that it will score.",
)
@click.option("--name", required=True, help="The student's name.")
@click.option("--base", metavar="HF_ID_OR_FOLDER", help=f"For an English model, {STUDENTS['english']} by default.")
@files_option("--train", "Labelled texts, beside those that the teacher holds. Only their text is used.")
@files_option("--dev", "Labelled texts to evaluate both on, in place of the teacher's.")
@set_option
@labels_column_option
@column_options
@submit_options
@pass_context
def distill(context: Context, /, **options: Any) -> None:
    """Train one small model to give a vote's probabilities."""
    how = SubmitOptions(wait=options["wait"], dry_run=options["dry_run"], as_json=options["as_json"])
    request = DistillRequest(
        teacher=model_to_use(context, how, options["model"]),
        name=options["name"],
        files=data_files(options),
        base=options["base"],
        assignments=options["assignments"],
    )
    submit_plans(context, how, lambda graph: plan_distilling(graph, request))
