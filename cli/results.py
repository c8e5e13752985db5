"""`pctl results`, which is also what `--out` does."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
from rich.console import Group

from pctl.cli import views
from pctl.cli.context import Context, example, job_argument, json_option, pass_context, threshold_option
from pctl.cli.following import follow, require_success
from pctl.cli.terminal import console, print_json, say
from pctl.scheduler import jobs, outputs
from pctl.scheduler.journal import Journal
from pctl.shared.errors import DamagedError, InputError
from pctl.shared.job import Job
from pctl.shared.tables.results import Summary, check_output, write_results, write_rows


@click.command(epilog=example("pctl results 20270102-101500-3fa9c1 --out smears.csv --label Smears --threshold 0.5"))
@job_argument
@click.option("--out", required=True, type=click.Path(path_type=Path), help=".jsonl, .csv, .tsv, .parquet or .json.")
@threshold_option
@click.option(
    "--label", "only", multiple=True, metavar="NAME", help="Only the rows with this label or group. May be repeated."
)
@click.option("--ancestors", is_flag=True, help="Add each label's groups, such as Ad Hominem and Ethos.")
@json_option
@pass_context
def results(
    context: Context,
    job_id: str,
    out: Path,
    threshold: float | None,
    only: Sequence[str],
    ancestors: bool,
    as_json: bool,
) -> None:
    """Write a finished job's predictions, or its new rows, to a file.

    To add the text or another column of the dump, submit the job again with --keep. Nothing is scored twice.
    """
    journal = Journal.open(context.store, job_id)
    jobs.require_done(journal)
    check_out(journal.job, out)
    summary = write_out(context, journal, out, threshold, only, ancestors=ancestors)
    if as_json:
        print_json(summary)
    elif journal.job.predictions:
        console().print(
            Group(*views.counts_view(summary.statuses, summary.labels), *map(views.line, journal.job.notes))
        )


def check_out(job: Job, out: Path) -> None:
    if not job.predictions and not job.new_rows:
        raise InputError(f"Job {job.id} has no rows to write: a training job predicts only its --dev rows.")
    check_output(out, [Path(unquote(urlsplit(url).path, errors="surrogateescape")) for url in job.sources])


def write_out(
    context: Context,
    journal: Journal,
    out: Path,
    threshold: float | None = None,
    only: Sequence[str] = (),
    *,
    ancestors: bool = False,
) -> Summary:
    """A result that proves damaged is made again, and the file is started over."""
    job, store = journal.job, context.store
    repaired: set[str] = set()
    while True:
        try:
            if predictions := job.predictions:
                shards, cut = outputs.read_shards(store, predictions), threshold or predictions.threshold
                summary = write_results(
                    shards, out, labels=predictions.labels, threshold=cut, only=only, ancestors=ancestors
                )
            elif job.new_rows:
                write_rows(rows := outputs.read_table(store, job.new_rows), out)
                summary = Summary(rows=rows.num_rows, written=rows.num_rows, statuses={}, labels={})
            say(f"Wrote {summary.written:,} rows to {out}.", err=True)
            return summary
        except DamagedError as error:
            if repaired.issuperset(error.owners) or not {task.key for task in job.tasks}.issuperset(error.owners):
                raise DamagedError(f"{error} Submit the job again.") from None
            say(f"{error} Making it again.", err=True)
            repaired.update(error.owners)
            jobs.repair(journal, context.settings, journal.round, error.owners)
            require_success(follow(context, journal))
