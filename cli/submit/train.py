"""`pctl submit train`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from pctl.cli.context import Context, Numbers, example, pass_context, picture_options
from pctl.cli.submit.options import column_options, data_files, files_option, label_options, submit_options
from pctl.cli.submit.submitting import SubmitOptions, submit_plans
from pctl.cli.submit.training_pictures import with_pictures_read
from pctl.scheduler.plans.sweeps import MOST_JOBS, check_sweep, plan_trial, swept
from pctl.scheduler.plans.training import TrainRequest
from pctl.scheduler.plans.training_checks import MOST_FOLDS
from pctl.scheduler.recipes import built_in
from pctl.shared.tables.label_file import chosen_labels


@click.command(
    epilog=example("pctl submit train --train train.json --dev dev.json --seeds 42,3407 --name memes --wait")
)
@files_option("--train", "Labelled texts. This and the other options for texts may be repeated.")
@files_option("--dev", "Labelled texts to evaluate the model on. They are kept out of training.")
@click.option(
    "--base", "bases", multiple=True, metavar="HF_ID_OR_FOLDER", help="In place of the recipe's. May be repeated."
)
@click.option(
    "--seeds", type=Numbers(click.IntRange(0, 2**32 - 1)), metavar="42,3407", help="In place of the recipe's."
)
@click.option("--name", help="The model's name. By default the recipe's.")
@click.option("--recipe", default="default", metavar="NAME_OR_FILE", help=f"A TOML file, or: {', '.join(built_in())}.")
@files_option("--extra", "Labelled texts from another corpus, such as PTC.")
@click.option(
    "--extra-labels", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A mapping of its labels."
)
@files_option("--unlabelled", "Texts to pseudo-label and to pretrain on.")
@files_option("--validation", "Labelled texts to tune thresholds on, or else for a T5's prompt tuning.")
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
@label_options
@column_options
@picture_options
@submit_options
@pass_context
def train(context: Context, /, **options: Any) -> None:
    """Train a model: one member for each base and seed."""
    request = TrainRequest(
        files=data_files(options),
        labels=chosen_labels(options["label_file"]),
        recipe=options["recipe"],
        name=options["name"],
        bases=options["bases"],
        seeds=options["seeds"] or (),
        assignments=[*options["assignments"], *([f"folds={options['folds']}"] if options["folds"] else [])],
        publishes=not options["no_model"],
    )
    how = SubmitOptions(wait=options["wait"], dry_run=options["dry_run"], as_json=options["as_json"])
    if not (trials := with_pictures_read(context, how, swept(request, options["sweeps"]))):
        return
    submit_plans(
        context, how, *(partial(plan_trial, request=each) for each in trials), check=partial(check_sweep, trials)
    )
