"""`pctl models`."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from rich.console import Group

from pctl.cli import context as shared
from pctl.cli import views
from pctl.cli.context import Context, example, json_option, model_argument, pass_context
from pctl.cli.terminal import confirm, console, print_json, say, table
from pctl.scheduler.locks import holding
from pctl.scheduler.registry import models as registry
from pctl.shared.errors import naming_full_disk
from pctl.shared.params.common import Reads
from pctl.shared.records.model import Model
lazy from pctl.scheduler.registry.exchange import export_model, import_model
lazy from pctl.shared.tables.label_file import chosen_labels


@click.group(epilog=example("pctl models show memes"))
def models() -> None:
    """List, show, export, import and remove models."""


@models.command("list", epilog=example("pctl models list"))
@json_option
@pass_context
def list_(context: Context, as_json: bool) -> None:
    """List every version of every model."""
    found = [registry.read(context.store, reference) for reference in registry.references(context.store)]
    if as_json:
        print_json(found)
    elif found:
        headers = ["~Model", ">Members", ">Dev hierarchical F1", ">Out of fold", "Created"]
        console().print(table(headers, map(_row, found)))
    else:
        say(f"There are no models in {context.store.url}. `pctl submit train` makes one.")


@models.command(epilog=example("pctl models show memes@2"))
@model_argument
@json_option
@pass_context
def show(context: Context, reference: str, as_json: bool) -> None:
    """Show a model's members, scores, data and settings."""
    model = registry.find(context.store, reference)
    print_json(model) if as_json else console().print(Group(*views.model_view(model)))


@models.command(epilog=example("pctl models export memes exported/"))
@model_argument
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@pass_context
def export(context: Context, reference: str, folder: Path) -> None:
    """Write a transformers or peft folder for each member, and a model card."""
    with naming_full_disk(folder, "choose another place"):
        export_model(context.store, model := registry.find(context.store, reference), folder)
    say(f"Wrote {model.reference} to {folder}.")


@models.command("import", epilog=example("pctl models import exported/ --name memes"))
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(True, False, path_type=Path))
@click.option("--name", required=True, help="A name that exists gets its next version.")
@shared.labels_option
@shared.threshold_option
@shared.reads_option
@pass_context
def import_(
    context: Context,
    folders: Sequence[Path],
    name: str,
    label_file: str | None,
    threshold: float | None,
    reads: Reads | None,
) -> None:
    """Take in an exported model, or multi-label transformers classifiers as the members of a vote."""
    labels = chosen_labels(label_file) if label_file else None
    with TemporaryDirectory() as scratch, holding(context.store, context.settings, "submit"):
        model = import_model(context.store, folders, registry.check_name(name), labels, Path(scratch))
        # Its scores were measured at its own thresholds.
        stale = dict.fromkeys(("evaluation", "cross_validation", "distillation")) if threshold else {}
        model = model.overridden(threshold).model_copy(update={"reads": reads or model.reads, **stale})
        model = registry.publish(context.store, model)
    say(f"Imported {model.reference}. It reads {model.reads}, and {model.in_words()}.")


@models.command(epilog=example("pctl models remove memes@1"))
@model_argument
@shared.yes_option
@pass_context
def remove(context: Context, reference: str, yes: bool) -> None:
    """Remove one version of a model, or all. Jobs that use it run on, and `pctl gc` frees its files."""
    references = registry.matching(context.store, reference)
    say(f"To remove: {', '.join(references)}.")
    if confirm("Go ahead?", yes=yes):
        for each in references:
            registry.remove(context.store, each)
        say("Removed. `pctl gc` frees the files, once no recent job refers to them.")


def _row(model: Model) -> tuple[object, ...]:
    reports = model.evaluation, model.cross_validation
    dev, folds = (f"{report.vote.hierarchical_f1:.3f}" if report else "" for report in reports)
    mark = " (leaky)" if dev and model.leaky else ""
    return model.reference, len(model.members), dev + mark, folds, views.moment(model.created)
