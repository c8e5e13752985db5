"""The official figures. All come from tallies: the shared, predicted and gold counts of each label and group."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pctl.shared.errors import InputError
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.params.evaluation import LabelScores, Scores

Floats = NDArray[np.float64]


class Overall(NamedTuple):
    """Each has one figure for each sample of the rows."""

    hierarchical_f1: Floats
    hierarchical_precision: Floats
    hierarchical_recall: Floats
    micro_f1: Floats
    macro_f1: Floats


def f1_of(shared: Floats, predicted: Floats, gold: ArrayLike) -> Floats:
    """For whole arrays of counts."""
    return np.asarray(2 * shared / np.maximum(predicted + np.asarray(gold), 1))


def overall(tallies: Floats, labels: int) -> Overall:
    """`tallies` is 3 by samples by nodes, of which the first `labels` are no groups. Sample 0 is all the rows."""
    shared, predicted, gold = nodes = tallies.sum(axis=2)
    leaves = tallies[:, :, :labels]
    f1 = f1_of(*leaves)
    # A resample often misses a rare label. Counting that as an F1 of 0 would drag the whole interval down.
    f1 = np.where(leaves[1] + leaves[2] > 0, f1, f1[0])
    return Overall(
        hierarchical_f1=f1_of(*nodes),
        hierarchical_precision=shared / np.maximum(predicted, 1),
        hierarchical_recall=shared / np.maximum(gold, 1),
        micro_f1=f1_of(*leaves.sum(axis=2)),
        macro_f1=f1.mean(axis=1),
    )


def node_scores(tally: Floats) -> LabelScores:
    shared, predicted, gold = tally
    return LabelScores(
        precision=shared / (predicted or 1), recall=shared / (gold or 1), f1=float(f1_of(*tally)), support=int(gold)
    )


def score(predicted: Sequence[Set[str]], gold: Sequence[Set[str]], labels: LabelSet) -> Scores:
    """A group among the predictions counts towards the hierarchical figures only."""
    given, true = map(Hierarchy(labels).indicators, (predicted, gold))
    tallies = np.sum([given & true, given, true], axis=1, dtype=np.float64)
    figures = overall(tallies[:, None], len(labels.labels))
    return Scores(
        **{name: values[0] for name, values in figures._asdict().items()},
        per_label={name: node_scores(tallies[:, at]) for at, name in enumerate(labels.labels)},
    )


def commonest_labels(supports: Sequence[int], rows: int) -> tuple[int, float]:
    """How many of the commonest labels are best given to every row, and the micro F1 of doing so."""
    shared = np.cumsum(sorted(supports, reverse=True), dtype=np.float64)
    f1 = f1_of(shared, rows * np.arange(1.0, len(shared) + 1), shared[-1])
    return int(f1.argmax()) + 1, float(f1.max())


def pair_by_id[T](
    predicted: Iterable[tuple[str, T]],
    gold: Iterable[tuple[str, T]],
    predicted_name: object,
    gold_name: object,
) -> tuple[list[T], list[T]]:
    """Both files' rows, in the gold file's order. Repeated ids are paired in the order in which they come."""
    waiting: defaultdict[str, deque[T]] = defaultdict(deque)
    for identifier, row in predicted:
        waiting[identifier].append(row)
    predictions, truths, missing = [], [], []
    for identifier, row in gold:
        if waiting[identifier]:
            predictions.append(waiting[identifier].popleft())
            truths.append(row)
        else:
            missing.append(identifier)
    extra = [identifier for identifier, left in waiting.items() for _ in left]
    if missing or extra:
        problems = [f"{kind}: {_some(ids)}" for kind, ids in (("Missing", missing), ("Extra", extra)) if ids]
        raise InputError(f"{predicted_name} must have exactly the ids of {gold_name}. {'. '.join(problems)}.")
    return predictions, truths


def _some(ids: list[str]) -> str:
    return ", ".join(map(repr, ids[:5])) + (f" and {len(ids) - 5:,} more" if len(ids) > 5 else "")
