"""How far a score would move on other rows like these: a seeded percentile bootstrap.

The figures are those of `metrics.score`, as arrays, because each is needed for thousands of resamples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pctl.shared.datasets.held_out import fingerprint
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.records.spec import Spec
from pctl.shared.stats.metrics import f1_of, given_labels

RESAMPLES = 2000
LEVEL = 0.95
_MOST_UNITS = 2048
"""More texts than this are dealt at random into this many units, so that resampling costs the same for any file.

Sums of independent rows are independent, so the interval is still right. Its width varies by about 2% more.
"""

Sets = Sequence[frozenset[str]]


class Estimate(Spec):
    value: float
    low: float
    high: float


class NodeEstimate(Spec):
    """A label, or a group, which a row has if it has anything below it."""

    precision: float
    recall: float
    f1: Estimate
    support: int
    predicted: int


class Overall(NamedTuple):
    """Each has one figure for each tally."""

    hierarchical_f1: NDArray[np.float64]
    hierarchical_precision: NDArray[np.float64]
    hierarchical_recall: NDArray[np.float64]
    micro_f1: NDArray[np.float64]
    macro_f1: NDArray[np.float64]


class Estimates(NamedTuple):
    overall: dict[str, Estimate]
    """By the names of `Overall`."""
    labels: dict[str, NodeEstimate]
    groups: dict[str, NodeEstimate]


class Bootstrap:
    """Every set of predictions meets the same resamples of the gold rows, so that differences are paired."""

    def __init__(self, gold: Sets, texts: Sequence[str], labels: LabelSet) -> None:
        """Rows with the same text are drawn together, as they are no independent evidence. Empty texts stand alone."""
        self._labels, self._hierarchy = labels, Hierarchy(labels)
        self._gold = self._marks(gold)
        chance = np.random.default_rng(0)
        numbers: dict[str | int, int] = {}
        by_text = [numbers.setdefault(fingerprint(text) or row, len(numbers)) for row, text in enumerate(texts)]
        units = min(len(numbers), _MOST_UNITS)
        self._units = chance.permutation(len(numbers))[by_text] % units
        draws = [np.bincount(chance.integers(units, size=units), minlength=units) for _ in range(RESAMPLES)]
        self._weights = np.array([np.ones(units), *draws], np.float64)  # First the rows as they are.

    def values(self, predicted: Sets) -> dict[str, float]:
        """The overall figures alone, with no resampling."""
        figures = self._overall(self._tallies(self._marks(predicted), self._weights[:1]))
        return {name: float(values[0]) for name, values in figures._asdict().items()}

    def estimate(self, predicted: Sets) -> Estimates:
        tallies = self._tallies(self._marks(predicted), self._weights)
        f1, (shared, guessed, true) = f1_of(*tallies), tallies[:, 0]
        nodes = {
            name: NodeEstimate(
                precision=shared[at] / (guessed[at] or 1),
                recall=shared[at] / (true[at] or 1),
                f1=_estimate(f1[:, at]),
                support=int(true[at]),
                predicted=int(guessed[at]),
            )
            for at, name in enumerate(self._hierarchy.nodes)
        }
        return Estimates(
            overall={name: _estimate(values) for name, values in self._overall(tallies)._asdict().items()},
            labels={name: nodes[name] for name in self._labels.labels},
            groups={name: nodes[name] for name in self._labels.groups},
        )

    def difference(self, predicted: Sets, baseline: Sets) -> dict[str, Estimate]:
        ours, theirs = (
            self._overall(self._tallies(self._marks(each), self._weights)) for each in (predicted, baseline)
        )
        return {name: _estimate(a - b) for name, a, b in zip(Overall._fields, ours, theirs, strict=True)}

    def at_thresholds(self, probabilities: NDArray[np.float32], thresholds: Sequence[float]) -> Overall:
        """The figures with each threshold for every label, and no resampling."""
        guesses = (self._hierarchy.with_ancestors(given_labels(probabilities, each)).T for each in thresholds)
        figures = [self._overall(self._tallies(guessed, self._weights[:1])) for guessed in guesses]
        return Overall(*np.concatenate(figures, axis=1))

    def _marks(self, sets: Sets) -> NDArray[np.bool_]:
        """Nodes by rows. A row has its labels' ancestors too."""
        distinct: dict[frozenset[str], int] = {}
        rows = [distinct.setdefault(names, len(distinct)) for names in sets]
        given = np.array([[node in names for node in self._hierarchy.nodes] for names in distinct])
        return self._hierarchy.with_ancestors(given).T.take(rows, axis=1)

    def _tallies(self, guessed: NDArray[np.bool_], weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """The shared, predicted and gold counts, by rows of `weights`, by nodes."""
        units = weights.shape[1]
        by_unit = [
            [np.bincount(self._units[rows], minlength=units) for rows in marks]
            for marks in (guessed & self._gold, guessed, self._gold)
        ]
        return weights @ np.array(by_unit, np.float64).transpose(0, 2, 1)

    def _overall(self, tallies: NDArray[np.float64]) -> Overall:
        shared, guessed, true = nodes = tallies.sum(axis=2)
        leaves = tallies[:, :, : len(self._labels.labels)]
        f1 = f1_of(*leaves)
        # A resample often misses a rare label. Counting that as an F1 of 0 would drag the whole interval down.
        f1 = np.where(leaves[1] + leaves[2] > 0, f1, f1[0])
        return Overall(
            hierarchical_f1=f1_of(*nodes),
            hierarchical_precision=shared / np.maximum(guessed, 1),
            hierarchical_recall=shared / np.maximum(true, 1),
            micro_f1=f1_of(*leaves.sum(axis=2)),
            macro_f1=f1.mean(axis=1),
        )


def _estimate(values: NDArray[np.float64]) -> Estimate:
    low, high = np.quantile(values[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Estimate(value=values[0], low=low, high=high)
