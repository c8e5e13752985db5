"""`pctl submit augment`."""

from collections.abc import Sequence
from typing import Any

import click

from pctl.cli import context as shared
from pctl.cli.context import Context, example, pass_context
from pctl.cli.submit.options import column_options, label_options, out_option, submit_options
from pctl.cli.submit.submitting import SubmitOptions, model_to_use, submit_plans
from pctl.scheduler.plans.augmenting import plan_pseudo_labels, plan_rewording
from pctl.shared.errors import InputError
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.label_file import chosen_labels


@click.command(epilog=example("pctl submit augment train.json --method synonyms --set copies=2 --out more.csv"))
@click.argument("file", type=click.Path())
@click.option("--method", required=True, type=click.Choice(["synonyms", "paraphrase", "pseudo-labels"]))
@click.option(
    "--model", metavar="NAME[@VERSION]", shell_complete=shared.complete_model, help="What gives the pseudo-labels."
)
@out_option
@label_options
@column_options
@submit_options
@pass_context
def augment(
    context: Context,
    /,
    file: str,
    method: str,
    model: str | None,
    label_file: str | None,
    assignments: Sequence[str],
    labels_column: str | None,
    text_column: str | None,
    id_column: str | None,
    encoding: str | None,
    **options: Any,
) -> None:
    """Make new training rows, each with its method and its source row. Give them to `train` as another --train."""
    how = SubmitOptions(**options)
    columns = Columns(text=text_column, id=id_column, labels=labels_column, encoding=encoding)
    if (method == "pseudo-labels") != bool(model) or (model and (assignments or label_file)):
        raise InputError("--method pseudo-labels takes --model, and the other methods take --set and --labels.")
    if model:
        labeller = model_to_use(context, how, model)
        submit_plans(context, how, lambda graph: plan_pseudo_labels(graph, file, labeller, columns))
    else:
        labels = chosen_labels(label_file)
        submit_plans(context, how, lambda graph: plan_rewording(graph, file, method, labels, columns, assignments))
