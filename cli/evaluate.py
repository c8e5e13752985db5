"""`pctl evaluate`."""

from collections.abc import Mapping
from itertools import compress
from pathlib import Path

import click
from rich.table import Table

from pctl.cli.context import encoding_option, example, json_option, labels_option
from pctl.cli.terminal import console, print_json, say, table
from pctl.shared.errors import InputError
from pctl.shared.plain_text import clean_text
from pctl.shared.records.schemas import DAMAGED, EMPTY, LEFT_OUT, LLM_FAILED, NOT_ENGLISH, OK
from pctl.shared.stats import metrics
from pctl.shared.stats.intervals import Bootstrap, Estimate, NodeEstimate
from pctl.shared.stats.span_f1 import span_scores
from pctl.shared.tables.label_file import chosen_labels
from pctl.shared.tables.labelled import LabelRow, read_label_rows

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(epilog=example("pctl evaluate scored.jsonl dev.json"))
@click.argument("predictions", type=_FILE)
@click.argument("gold", type=_FILE)
@labels_option
@encoding_option
@json_option
def evaluate(predictions: Path, gold: Path, label_file: str | None, encoding: str | None, as_json: bool) -> None:
    """Score predictions against gold labels, as the official scorer does, with 95% bootstrap intervals."""
    labels = chosen_labels(label_file)
    # Predictions are pctl's own, in UTF-8, so --encoding is that of the gold file.
    predicted, true = _paired(
        predictions, read_label_rows(predictions, labels), gold, read_label_rows(gold, labels, encoding)
    )
    given, truths = [row.labels for row in predicted], [row.labels for row in true]
    estimates = Bootstrap(truths, [row.text or "" for row in true], labels).estimate(given)
    spans = [[row.spans for row in rows] for rows in (predicted, true)]
    span_figures = span_scores(*spans)._asdict() if all(map(any, spans)) else {}
    if as_json:
        figures = metrics.score(given, truths, labels).model_dump() | span_figures
        print_json(figures | {"rows": len(truths), "intervals": estimates._asdict()})
        return
    for title, nodes in (("Label", estimates.labels), ("Group", estimates.groups)):
        if nodes:
            console().print(_nodes_view(title, nodes), "")
    rows = [(_title(name), f"{each.value:.5f}", _interval(each)) for name, each in estimates.overall.items()]
    rows += [(_title(name), f"{value:.5f}", "") for name, value in span_figures.items()]
    console().print(table([f"On {len(truths):,} rows", ">Score", ">95% interval"], rows))


def _paired(
    predictions_file: Path, predictions: list[LabelRow], gold_file: Path, gold: list[LabelRow]
) -> tuple[list[LabelRow], list[LabelRow]]:
    """Without the rows that no fold has: those that are dev rows too, augmented ones, and those without text."""
    if _looks_predicted(gold) > _looks_predicted(predictions):
        raise InputError(
            f"{gold_file} looks like the predictions, and {predictions_file} like the gold labels. "
            "Give the predictions first. If the order is right, leave only ids and labels in both files."
        )
    ids = {row.id for row in predictions}
    gold = [
        row
        for row in gold
        if row.id in ids or not (row.is_augmented or (row.text is not None and not clean_text(row.text)))
    ]
    ours, theirs = ([(row.id, row) for row in rows] for rows in (predictions, gold))
    pairs = metrics.pair_by_id(ours, theirs, predictions_file, gold_file)
    is_kept = [row.status != LEFT_OUT for row in pairs[0]]
    if left_out := is_kept.count(False):
        say(f"Leaving out the rows that no fold had, as they are dev rows too ({left_out:,}).", err=True)
    return list(compress(pairs[0], is_kept)), list(compress(pairs[1], is_kept))


def _looks_predicted(rows: list[LabelRow]) -> int:
    """pctl's results have a status for each row. An official submission has no text, and a gold file usually has."""
    if all(row.status in (OK, EMPTY, DAMAGED, NOT_ENGLISH, LLM_FAILED, LEFT_OUT) for row in rows):
        return 2
    return rows[0].text is None


def _title(name: str) -> str:
    return name.replace("_", " ").capitalize().replace("f1", "F1")


def _nodes_view(title: str, nodes: Mapping[str, NodeEstimate]) -> Table:
    rows = [
        (name, each.precision, each.recall, each.f1.value, _interval(each.f1), each.support)
        for name, each in nodes.items()
    ]
    return table([f"~{title}", ">Precision", ">Recall", ">F1", ">95% interval", ">Gold rows"], rows)


def _interval(estimate: Estimate) -> str:
    return f"{estimate.low:.3f} to {estimate.high:.3f}"
