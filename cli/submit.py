"""`pctl submit`: the options of each kind of job."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from pctl.cli import context as shared
from pctl.cli.context import Context, Numbers, Positive, example, pass_context
from pctl.cli.submitting import Manner, carry_out, model_to_use
from pctl.scheduler import jobs
from pctl.scheduler.journal import Journal
from pctl.scheduler.plans.augmenting import plan_pseudo_labels, plan_rewording
from pctl.scheduler.plans.distilling import DistillRequest, plan_distilling
from pctl.scheduler.plans.scoring import SHARD_ROWS, ScoreRequest, plan_scoring, plan_vote
from pctl.scheduler.plans.sweeps import MOST_JOBS, plan_trial, swept
from pctl.scheduler.plans.training import TrainRequest
from pctl.scheduler.plans.training_checks import MOST_FOLDS
from pctl.scheduler.plans.training_data import DataFiles
from pctl.scheduler.recipes import built_in
from pctl.shared.errors import InputError
from pctl.shared.label_file import chosen_labels
from pctl.shared.member import Precision, Reads
from pctl.shared.params.distill import STUDENTS
from pctl.shared.tables.columns import Columns

Command = Callable[..., None]


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _files(name: str, about: str) -> Callable[[Command], Command]:
    return click.option(name, multiple=True, type=click.Path(), metavar="FILE", help=about)


_manner = _together(
    click.option("--wait", is_flag=True, help="Follow the job to its end. Ctrl-C only stops watching."),
    click.option("--dry-run", is_flag=True, help="Show the tasks and which are done, and submit nothing."),
    shared.json_option,
)
_out = click.option(
    "--out", type=click.Path(path_type=Path), help="Wait, and write .jsonl, .csv, .tsv, .parquet or .json."
)
_columns = _together(
    click.option("--text-column", metavar="NAME", help="Where the text is, if not under a usual name."),
    click.option("--id-column", metavar="NAME", help="Where the id is, if not under a usual name."),
)
_labels_column = click.option(
    "--labels-column", metavar="NAME", help="Where the labels are, if not under a usual name."
)
_set = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a setting. May be repeated."
)
_labelling = _together(shared.labels_option, _labels_column, _set)


def _data_files(options: dict[str, Any]) -> DataFiles:
    columns = Columns(text=options["text_column"], id=options["id_column"], labels=options["labels_column"])
    roles = options.keys() & {"train", "dev", "validation", "extra", "unlabelled", "extra_labels"}
    return DataFiles(**{role: options[role] for role in roles}, columns=columns)


@click.group(epilog=example("pctl submit score dump.csv --model memes --out scored.csv"))
def submit() -> None:
    """Submit a job, and print its id."""


@submit.command(
    epilog=example("pctl submit train --train train.json --dev dev.json --seeds 42,3407 --name memes --wait")
)
@_files("--train", "Labelled texts. Every FILE option may be repeated.")
@_files("--dev", "Labelled texts to judge the model on. They are kept out of training.")
@click.option(
    "--base", "bases", multiple=True, metavar="HF_ID_OR_FOLDER", help="In place of the recipe's. May be repeated."
)
@click.option(
    "--seeds", type=Numbers(click.IntRange(0, 2**32 - 1)), metavar="42,3407", help="In place of the recipe's."
)
@click.option("--name", help="The model's name. By default the recipe's.")
@click.option("--recipe", default="default", metavar="NAME_OR_FILE", help=f"A TOML file, or: {', '.join(built_in())}.")
@_files("--extra", "Labelled texts from another corpus, such as PTC.")
@click.option(
    "--extra-labels", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A mapping of its labels."
)
@_files("--unlabelled", "Texts to pseudo-label and to pretrain on.")
@_files("--validation", "Labelled texts to tune thresholds on, or else for a T5's prompt tuning.")
@click.option("--folds", type=click.IntRange(2, MOST_FOLDS), metavar="K", help="Cross-validate on the --train rows.")
@click.option("--no-model", is_flag=True, help="Only cross-validate: train and publish no model on all the rows.")
@click.option(
    "--sweep",
    "sweeps",
    multiple=True,
    metavar="KEY=A,B",
    help="Submit a job for each value of a --set key, or of base, seeds, recipe, train, extra or unlabelled. "
    f"Join a list's items with +. Repeated, it gives every combination, up to {MOST_JOBS} jobs.",
)
@_labelling
@_columns
@_manner
@pass_context
def train(context: Context, /, **options: Any) -> None:
    """Train a model: one member for each base and seed."""
    request = TrainRequest(
        files=_data_files(options),
        labels=chosen_labels(options["label_file"]),
        recipe=options["recipe"],
        name=options["name"],
        bases=options["bases"],
        seeds=options["seeds"] or (),
        assignments=[*options["assignments"], *([f"folds={options['folds']}"] if options["folds"] else [])],
        publishes=not options["no_model"],
    )
    manner = Manner(wait=options["wait"], dry_run=options["dry_run"], as_json=options["as_json"])
    carry_out(context, manner, *(partial(plan_trial, request=each) for each in swept(request, options["sweeps"])))


@submit.command(epilog=example("pctl submit score dump.csv.gz --model memes --keep url --out scored.csv"))
@click.argument("dumps", metavar="DUMP...", nargs=-1, required=True, type=click.Path())
@click.option("--model", required=True, metavar="NAME[@VERSION]", shell_complete=shared.complete_model)
@_out
@_columns
@click.option(
    "--keep", multiple=True, metavar="COLUMNS", help="Columns to carry into the results, with commas or repeated."
)
@click.option("--translate", is_flag=True, help="Have the LLM put the rows that are not English into English first.")
@shared.reads_option
@shared.precision_option
@click.option(
    "--shard-rows", type=click.IntRange(1, 1_000_000), default=SHARD_ROWS, show_default=True, help="Rows a task."
)
@_manner
@pass_context
def score(
    context: Context,
    /,
    dumps: Sequence[str],
    model: str,
    text_column: str | None,
    id_column: str | None,
    keep: Sequence[str],
    translate: bool,
    reads: Reads | None,
    precision: Precision,
    shard_rows: int,
    **options: Any,
) -> None:
    """Score files, folders or s3:// objects. Every row comes back, in its place."""
    manner = Manner(**options)
    request = ScoreRequest(
        dumps=dumps,
        model=model_to_use(context, manner, model),
        columns=Columns(
            text=text_column, id=id_column, keep=tuple(name for names in keep for name in names.split(",") if name)
        ),
        shard_rows=shard_rows,
        translate=translate,
        precision=precision,
        reads=reads,
    )
    carry_out(context, manner, lambda graph: plan_scoring(graph, request))


@submit.command(epilog=example("pctl submit augment train.json --method synonyms --set copies=2 --out more.csv"))
@click.argument("file", type=click.Path())
@click.option("--method", required=True, type=click.Choice(["synonyms", "paraphrase", "pseudo-labels"]))
@click.option(
    "--model", metavar="NAME[@VERSION]", shell_complete=shared.complete_model, help="What gives the pseudo-labels."
)
@_out
@_labelling
@_columns
@_manner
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
    **options: Any,
) -> None:
    """Make new training rows, each with its method and its source row. Give them to `train` as another --train."""
    manner, columns = Manner(**options), Columns(text=text_column, id=id_column, labels=labels_column)
    if (method == "pseudo-labels") != bool(model) or (model and (assignments or label_file)):
        raise InputError("--method pseudo-labels takes --model, and the other methods take --set and --labels.")
    if model:
        labeller = model_to_use(context, manner, model)
        carry_out(context, manner, lambda graph: plan_pseudo_labels(graph, file, labeller, columns))
    else:
        labels = chosen_labels(label_file)
        carry_out(context, manner, lambda graph: plan_rewording(graph, file, method, labels, columns, assignments))


@submit.command(epilog=example("pctl submit distill --model memes --unlabelled dump.csv --name memes-small --wait"))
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
@_files("--train", "Labelled texts, beside those that the teacher holds. Only their text is used.")
@_files("--dev", "Labelled texts to judge both on, in place of the teacher's.")
@_set
@_labels_column
@_columns
@_manner
@pass_context
def distill(context: Context, /, **options: Any) -> None:
    """Train one small model to give a vote's probabilities."""
    manner = Manner(wait=options["wait"], dry_run=options["dry_run"], as_json=options["as_json"])
    request = DistillRequest(
        teacher=model_to_use(context, manner, options["model"]),
        name=options["name"],
        files=_data_files(options),
        base=options["base"],
        assignments=options["assignments"],
    )
    carry_out(context, manner, lambda graph: plan_distilling(graph, request))


@submit.command(
    epilog=example("pctl submit vote 20270102-101500-3fa9c1 20270102-103000-77b2e0 --weights 2,1 --out both.csv")
)
@click.argument("job_ids", metavar="JOB...", nargs=-1, required=True, shell_complete=shared.complete_job)
@click.option("--weights", type=Numbers(Positive(1e6)), metavar="2,1", help="One for each job. By default equal.")
@_out
@_manner
@pass_context
def vote(context: Context, /, job_ids: Sequence[str], weights: Sequence[float] | None, **options: Any) -> None:
    """Soft-vote finished scoring jobs of the same dump."""
    journals = [Journal.open(context.store, job_id) for job_id in job_ids]
    for journal in journals:
        jobs.require_done(journal)
    carry_out(
        context, Manner(**options), lambda graph: plan_vote(graph, [each.job for each in journals], weights or ())
    )
