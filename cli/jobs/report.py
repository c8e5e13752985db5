"""`pctl report`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from rich.console import Group, RenderableType

from pctl.cli.context import Context, complete_job, example, json_option, pass_context
from pctl.cli.page import HEADLINE, render
from pctl.cli.page.thumbnails import thumbnails_for
from pctl.cli.terminal import console, print_json, say, table
from pctl.cli.views import line
from pctl.scheduler.journal import Journal
from pctl.scheduler.outputs.report import Section, read_sections
from pctl.shared.errors import InputError
from pctl.shared.stats.intervals import Estimate
from pctl.shared.tables.writers.formats import whole_or_nothing
from pctl.shared.tables.writers.results import check_place


@click.command(epilog=example("pctl report 20270102-101500-3fa9c1 20270102-113000-b27d40 --out comparison.html"))
@click.argument("job_ids", metavar="JOB...", nargs=-1, required=True, shell_complete=complete_job)
@click.option("--out", type=click.Path(path_type=Path), help="The page, an .html file. By default report-JOB.html.")
@json_option
@pass_context
def report(context: Context, job_ids: Sequence[str], out: Path | None, as_json: bool) -> None:
    """Write one web page on finished jobs: scores, errors and settings, or what was found in a dump.

    Training jobs are compared with the first of them, on the rows that they share.
    """
    journals = [Journal.open(context.store, job_id) for job_id in dict.fromkeys(job_ids)]
    more = f"-and-{len(journals) - 1}-more" if len(journals) > 1 else ""
    out = out or Path(f"report-{journals[0].job.id}{more}.html")
    _check_out(out, journals)
    with whole_or_nothing(out) as file:
        sections = read_sections(journals)
        file.write(render(sections, thumbnails_for(context.store, sections)).encode())
    if as_json:
        print_json({"jobs": list(map(_as_json, sections))})
    elif parts := list(_comparison_view(sections)):
        console().print(Group(*parts))
    say(f"Wrote {out}.", err=True)


def _check_out(out: Path, journals: Sequence[Journal]) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, and cannot be written to {out}. Name a file that ends in .html.")
    check_place(out, [path for journal in journals for path in journal.job.source_paths])


def _comparison_view(sections: Sequence[Section]) -> Iterator[RenderableType]:
    rows: list[list[object]] = []
    for section in sections:
        if not section.trained:
            continue
        name, compared = section.name + " (leaky)" * section.job.leaky, section.compared
        if not (evaluation := section.trained.evaluation):
            yield line(f"{name} has no scores: it was trained with neither --dev nor --folds.")
            continue
        figures = [_figure(evaluation.scores.overall[key], "") for key in HEADLINE]
        rows.append([name, evaluation.rows, *figures, section.job.id])
        if compared and compared.differences:
            rows.append(
                ["  difference", compared.shared_rows, *(_figure(compared.differences[key], "+") for key in HEADLINE)]
            )
    if rows:
        yield table(["~Name", ">Rows", *(f"~{title} [95%]" for title in HEADLINE.values()), "~Job"], rows)
    for section in sections:
        if compared := section.compared:
            changes = ", ".join(f"{key}={change.after or 'none'}" for key, change in compared.changes.items())
            yield line(
                f"{section.name} has {changes or 'the same settings and data'}. {compared.obstacle or ''}".strip()
            )


def _figure(estimate: Estimate, sign: str) -> str:
    return f"{estimate.value:{sign}.3f} [{estimate.low:{sign}.3f}, {estimate.high:{sign}.3f}]"


def _as_json(section: Section) -> dict[str, Any]:
    job = section.job
    fields: dict[str, Any] = {
        "id": job.id,
        "kind": job.kind,
        "title": job.title,
        "model": section.model,
        "leaky": section.job.leaky,
    }
    if trained := section.trained:
        fields |= {"settings": trained.settings, "data": trained.model.data, "compared": section.compared}
    if trained and (evaluation := trained.evaluation):
        fields |= {"rows": evaluation.rows, "folds": evaluation.folds, "intervals": evaluation.scores._asdict()}
        fields |= {"members": evaluation.members, "seeds": evaluation.seeds}
        fields["dev_intervals"] = trained.dev and trained.dev.scores._asdict()
    if scored := section.scored:
        labels = {name: {"rows": found.rows, "together": found.together} for name, found in scored.labels.items()}
        fields |= {"statuses": scored.statuses, "precisions": scored.precisions, "labels": labels}
    if made := section.new_rows:
        fields |= {"rows": made.rows, "labels": {name: {"rows": rows} for name, rows in made.labels.items()}}
    return fields
