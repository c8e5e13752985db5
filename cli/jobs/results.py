"""`pctl results`, which is also what `--out` does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import click
import numpy as np
from rich.console import Group

from pctl.cli import views
from pctl.cli.context import (
    Context,
    back_off_option,
    example,
    job_argument,
    json_option,
    pass_context,
    threshold_option,
)
from pctl.cli.jobs.following import follow, require_success
from pctl.cli.terminal import console, print_json, say
from pctl.scheduler import jobs
from pctl.scheduler.journal import Journal
from pctl.scheduler.outputs import tables
from pctl.scheduler.outputs.evaluated import read_evaluated
from pctl.shared.errors import DamagedError, InputError
from pctl.shared.records.job import Job, Predictions
from pctl.shared.store import Store
from pctl.shared.tables.writers.results import Summary, check_output, write_results, write_rows, write_texts


@dataclass(frozen=True, kw_only=True)
class Choices:
    threshold: float | None = None
    back_off: bool | None = None
    only: Sequence[str] = ()
    ancestors: bool = False
    dev: bool = False


@click.command(epilog=example("pctl results 20270102-101500-3fa9c1 --out smears.csv --label Smears --threshold 0.5"))
@job_argument
@click.option("--out", required=True, type=click.Path(path_type=Path), help=".jsonl, .csv, .tsv, .parquet or .json.")
@threshold_option
@back_off_option
@click.option(
    "--label", "only", multiple=True, metavar="NAME", help="Only the rows with this label or group. May be repeated."
)
@click.option("--ancestors", is_flag=True, help="Add each label's groups, such as Ad Hominem and Ethos.")
@click.option("--dev", is_flag=True, help="For a job with --folds and --dev: the dev rows, not the folds' rows.")
@json_option
@pass_context
def results(context: Context, /, job_id: str, out: Path, as_json: bool, **options: Any) -> None:
    """Write a finished job's predictions, new rows or read texts to a file.

    A training job has predictions for its --train rows if it had --folds, and for its --dev rows.

    To add the text or another column of the dump, submit the job again with --keep. Nothing is scored twice.
    """
    journal = Journal.open(context.store, job_id)
    jobs.require_done(journal)
    check_out(journal.job, out)
    choices = Choices(**options)
    if choices.dev and not journal.job.evaluation(out_of_fold=False):
        raise InputError(f"Job {job_id} was given no --dev rows. Leave out --dev.")
    summary = write_out(context, journal, out, choices)
    if as_json:
        print_json(
            summary.model_dump() | {"precisions": sorted(tables.job_counts(context.store, journal.job).precisions)}
        )
    elif not (journal.job.new_rows or journal.job.texts):
        console().print(
            Group(*views.counts_view(summary.statuses, summary.labels), *map(views.line, journal.job.all_notes))
        )


def check_out(job: Job, out: Path) -> None:
    if not (job.predictions or job.new_rows or job.texts or job.evaluation(out_of_fold=True)):
        raise InputError(f"Job {job.id} has no rows to write: a training job predicts only with --dev or --folds.")
    check_output(out, job.source_paths)


def write_out(context: Context, journal: Journal, out: Path, choices: Choices) -> Summary:
    """A result that proves damaged is made again, and the file is started over."""
    job, store = journal.job, context.store
    repaired: set[str] = set()
    while True:
        try:
            summary = _write(store, job, out, choices)
            say(f"Wrote {summary.written:,} rows to {out}.", err=True)
            return summary
        except DamagedError as error:
            if repaired.issuperset(error.owners) or not {task.key for task in job.tasks}.issuperset(error.owners):
                raise DamagedError(f"{error} Submit the job again.") from None
            say(f"{error} Making it again.", err=True)
            repaired.update(error.owners)
            jobs.repair(journal, context.settings, journal.round, error.owners)
            require_success(follow(context, journal))


def _write(store: Store, job: Job, out: Path, choices: Choices) -> Summary:
    if job.new_rows:
        write_rows(rows := tables.read_table(store, job.new_rows), out)
        return Summary(rows=rows.num_rows, written=rows.num_rows, statuses={}, labels={})
    if job.texts:
        read = partial(tables.read_table, store)
        return write_texts(((read(shard.rows), shard.kept and read(shard.kept)) for shard in job.texts), out)
    write = partial(write_results, out=out, only=choices.only, ancestors=choices.ancestors)
    if evaluated := read_evaluated(store, job, dev=choices.dev):
        rules = [
            rule.overridden(choices.threshold, choices.back_off) for rule in evaluated.evaluator.rules(evaluated.vote)
        ]
        votes, thresholds = evaluated.every_row(rules)
        return write([(votes, None)], labels=evaluated.labels, threshold=thresholds)
    predictions = cast(Predictions, job.predictions).overridden(choices.threshold, choices.back_off)
    shards = tables.read_shards(store, predictions)
    return write(shards, labels=predictions.labels, threshold=np.array(predictions.node_thresholds))
