"""`pctl evaluate`."""

from collections.abc import Mapping
from pathlib import Path

import click
from rich.table import Table

from pctl.cli.context import encoding_option, example, json_option, labels_option
from pctl.cli.terminal import console, print_json, table
from pctl.shared.errors import InputError
from pctl.shared.labels.label_file import chosen_labels
from pctl.shared.stats import metrics
from pctl.shared.stats.intervals import Bootstrap, Estimate, NodeEstimate
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.dumps import read_dump
from pctl.shared.tables.labelled import read_label_sets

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
    guesses, truths = metrics.pair_by_id(
        read_label_sets(predictions, labels),
        read_label_sets(gold, labels, encoding),
        str(predictions),
        str(gold),
    )
    estimates = Bootstrap(truths, _texts(gold, encoding) or [""] * len(truths), labels).estimate(guesses)
    if as_json:
        print_json(
            metrics.score(guesses, truths, labels).model_dump()
            | {"rows": len(truths), "intervals": estimates._asdict()}
        )
        return
    for title, nodes in (("Label", estimates.labels), ("Group", estimates.groups)):
        if nodes:
            console().print(_nodes_view(title, nodes), "")
    rows = [
        (name.replace("_", " ").capitalize().replace("f1", "F1"), f"{each.value:.5f}", _interval(each))
        for name, each in estimates.overall.items()
    ]
    console().print(table([f"On {len(truths):,} rows", ">Score", ">95% interval"], rows))


def _texts(gold: Path, encoding: str | None) -> list[str] | None:
    """None if no one column holds them: a gold file needs only ids and labels."""
    try:
        shards = read_dump([gold], Columns(encoding=encoding), 65_536)
        return [text for shard in shards for text in shard["text"].to_pylist()]
    except InputError:
        return None


def _nodes_view(title: str, nodes: Mapping[str, NodeEstimate]) -> Table:
    rows = [
        (name, each.precision, each.recall, each.f1.value, _interval(each.f1), each.support)
        for name, each in nodes.items()
    ]
    return table([f"~{title}", ">Precision", ">Recall", ">F1", ">95% interval", ">Gold rows"], rows)


def _interval(estimate: Estimate) -> str:
    return f"{estimate.low:.3f} to {estimate.high:.3f}"
