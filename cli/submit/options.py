"""The options that several kinds of job share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pctl.cli import context as shared
from pctl.scheduler.plans.scoring import SHARD_ROWS
from pctl.scheduler.plans.training_data import DataFiles

Command = Callable[..., None]


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def files_option(name: str, about: str) -> Callable[[Command], Command]:
    return click.option(name, multiple=True, type=click.Path(), metavar="FILE", help=about)


submit_options = _together(
    click.option("--wait", is_flag=True, help="Follow the job to its end. Ctrl-C only stops watching."),
    click.option("--dry-run", is_flag=True, help="Show the tasks and which are done, and submit nothing."),
    shared.json_option,
)
out_option = click.option(
    "--out", type=click.Path(path_type=Path), help="Wait, and write .jsonl, .csv, .tsv, .parquet or .json."
)
column_options = _together(shared.text_column_option, shared.id_column_option, shared.encoding_option)
shard_rows_option = click.option(
    "--shard-rows", type=click.IntRange(1, 1_000_000), default=SHARD_ROWS, show_default=True, help="Rows a task."
)
labels_column_option = click.option(
    "--labels-column", metavar="NAME", help="Where the labels are, if not under a usual name."
)
set_option = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a setting. May be repeated."
)
label_options = _together(shared.labels_option, labels_column_option, set_option)


def data_files(options: dict[str, Any]) -> DataFiles:
    roles = options.keys() & {"train", "dev", "validation", "extra", "unlabelled", "extra_labels"}
    return DataFiles(**{role: options[role] for role in roles}, columns=shared.pop_columns(options))
