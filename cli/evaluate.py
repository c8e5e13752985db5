"""`pctl evaluate`."""

from pathlib import Path

import click

from pctl.cli.context import example, json_option, labels_option
from pctl.cli.terminal import console, print_json, say, table
from pctl.shared import metrics
from pctl.shared.label_file import chosen_labels
from pctl.shared.tables.labelled import read_label_sets

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(epilog=example("pctl evaluate scored.jsonl dev.json"))
@click.argument("predictions", type=_FILE)
@click.argument("gold", type=_FILE)
@labels_option
@json_option
def evaluate(predictions: Path, gold: Path, label_file: str | None, as_json: bool) -> None:
    """Score predictions against gold labels, as the official scorer does."""
    labels = chosen_labels(label_file)
    paired = metrics.pair_by_id(
        read_label_sets(predictions, labels), read_label_sets(gold, labels), str(predictions), str(gold)
    )
    scores = metrics.score(*paired, labels)
    if as_json:
        print_json(scores)
        return
    rows = [(name, each.precision, each.recall, each.f1, each.support) for name, each in scores.per_label.items()]
    console().print(table(["~Label", ">Precision", ">Recall", ">F1", ">Gold rows"], rows))
    say(
        f"\nHierarchical F1 {scores.hierarchical_f1:.5f} (precision {scores.hierarchical_precision:.5f}, "
        f"recall {scores.hierarchical_recall:.5f})\nMicro F1 {scores.micro_f1:.5f}, macro F1 {scores.macro_f1:.5f}"
    )
