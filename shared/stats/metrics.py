"""From probabilities to labels, and from labels to the official figures."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence, Set
from itertools import compress
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.records.spec import Spec

DECIMALS = 6


class LabelScores(Spec):
    precision: float
    recall: float
    f1: float
    support: int


class Scores(Spec):
    hierarchical_f1: float
    hierarchical_precision: float
    hierarchical_recall: float
    micro_f1: float
    macro_f1: float
    """The mean over all labels. One that is neither given nor predicted counts as 0."""
    per_label: dict[str, LabelScores]


def reported(probabilities: ArrayLike) -> NDArray[np.float64]:
    """Probabilities as users see them."""
    return np.asarray(probabilities, np.float64).round(DECIMALS)


def given_labels(probabilities: ArrayLike, threshold: ArrayLike) -> NDArray[np.bool_]:
    """A label is given from the threshold up, and never for NaN. There may be a threshold for each label.

    The reported figure decides, so that a printed 0.35 has its label at 0.35, though as a float32 it lies below.
    """
    return reported(probabilities) >= np.asarray(threshold)


def label_sets(probabilities: ArrayLike, names: Sequence[str], threshold: ArrayLike) -> list[frozenset[str]]:
    """`probabilities` has a row for each text and a column for each of `names`."""
    return [frozenset(compress(names, row)) for row in given_labels(probabilities, threshold).tolist()]


def score(predicted: Sequence[Set[str]], gold: Sequence[Set[str]], labels: LabelSet) -> Scores:
    """A group among the predictions counts towards the hierarchical figures only."""
    lineage = {name: labels.with_ancestors([name]) for name in (*labels.labels, *labels.groups)}
    nodes, leaves = [0, 0, 0], (Counter[str](), Counter[str](), Counter[str]())
    for guess, truth in zip(predicted, gold, strict=True):
        guessed, true = (set[str]().union(*(lineage[name] for name in names)) for names in (guess, truth))
        for at, names in enumerate((guessed & true, guessed, true)):
            nodes[at] += len(names)
            leaves[at].update(names & labels.labels.keys())
    hierarchical = _figures(*nodes)
    per_label = {name: _figures(*(counts[name] for counts in leaves)) for name in labels.labels}
    return Scores(
        hierarchical_f1=hierarchical.f1,
        hierarchical_precision=hierarchical.precision,
        hierarchical_recall=hierarchical.recall,
        micro_f1=_figures(*(counts.total() for counts in leaves)).f1,
        macro_f1=fmean(figures.f1 for figures in per_label.values()),
        per_label=per_label,
    )


def f1_of(shared: NDArray[np.float64], predicted: NDArray[np.float64], gold: ArrayLike) -> NDArray[np.float64]:
    """For whole arrays of counts."""
    return np.asarray(2 * shared / np.maximum(predicted + np.asarray(gold), 1))


def pair_by_id(
    predicted: Iterable[tuple[str, frozenset[str]]],
    gold: Iterable[tuple[str, frozenset[str]]],
    predicted_name: object,
    gold_name: object,
) -> tuple[list[frozenset[str]], list[frozenset[str]]]:
    """The arguments of `score`, in the gold file's order. Repeated ids are paired in the order in which they come."""
    waiting: defaultdict[str, deque[frozenset[str]]] = defaultdict(deque)
    for identifier, names in predicted:
        waiting[identifier].append(names)
    guesses, truths, missing = [], [], []
    for identifier, names in gold:
        if waiting[identifier]:
            guesses.append(waiting[identifier].popleft())
            truths.append(names)
        else:
            missing.append(identifier)
    extra = [identifier for identifier, left in waiting.items() for _ in left]
    if missing or extra:
        problems = [f"{kind}: {_some(ids)}" for kind, ids in (("Missing", missing), ("Extra", extra)) if ids]
        raise InputError(f"{predicted_name} must have exactly the ids of {gold_name}. {'. '.join(problems)}.")
    return guesses, truths


def _figures(shared: int, predicted: int, gold: int) -> LabelScores:
    return LabelScores(
        precision=shared / (predicted or 1),
        recall=shared / (gold or 1),
        f1=2 * shared / (predicted + gold or 1),
        support=gold,
    )


def _some(ids: list[str]) -> str:
    return ", ".join(map(repr, ids[:5])) + (f" and {len(ids) - 5:,} more" if len(ids) > 5 else "")
