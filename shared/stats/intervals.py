"""How far a score would move on other rows like these: a seeded percentile bootstrap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pctl.shared.datasets.held_out import fingerprint
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.labels.thresholds import given_labels
from pctl.shared.spec import Spec
from pctl.shared.stats.metrics import Overall, f1_of, node_scores, overall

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
        self._gold = self._hierarchy.indicators(gold).T
        chance = np.random.default_rng(0)
        numbers: dict[str | int, int] = {}
        by_text = [numbers.setdefault(fingerprint(text) or row, len(numbers)) for row, text in enumerate(texts)]
        units = min(len(numbers), _MOST_UNITS)
        self._units = chance.permutation(len(numbers))[by_text] % units
        draws = [np.bincount(chance.integers(units, size=units), minlength=units) for _ in range(RESAMPLES)]
        self._weights = np.array([np.ones(units), *draws], np.float64)  # First the rows as they are.

    def values(self, predicted: Sets) -> dict[str, float]:
        """The overall figures alone, with no resampling."""
        figures = self._overall(self._tallies(self._hierarchy.indicators(predicted).T, self._weights[:1]))
        return {name: float(values[0]) for name, values in figures._asdict().items()}

    def estimate(self, predicted: Sets) -> Estimates:
        tallies = self._tallies(self._hierarchy.indicators(predicted).T, self._weights)
        f1, counts = f1_of(*tallies), tallies[:, 0]
        nodes = {
            name: NodeEstimate(
                **node_scores(counts[:, at]).model_dump(exclude={"f1"}),
                f1=_estimate(f1[:, at]),
                predicted=int(counts[1, at]),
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
            self._overall(self._tallies(self._hierarchy.indicators(each).T, self._weights))
            for each in (predicted, baseline)
        )
        return {name: _estimate(a - b) for name, a, b in zip(Overall._fields, ours, theirs, strict=True)}

    def at_thresholds(self, probabilities: NDArray[np.float32], thresholds: Sequence[float]) -> Overall:
        """The figures with each threshold for every label, and no resampling."""
        predictions = (self._hierarchy.with_ancestors(given_labels(probabilities, each)).T for each in thresholds)
        figures = [self._overall(self._tallies(given, self._weights[:1])) for given in predictions]
        return Overall(*np.concatenate(figures, axis=1))

    def _tallies(self, given: NDArray[np.bool_], weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """The shared, predicted and gold counts, by rows of `weights`, by nodes."""
        units = weights.shape[1]
        by_unit = [
            [np.bincount(self._units[rows], minlength=units) for rows in marks]
            for marks in (given & self._gold, given, self._gold)
        ]
        return weights @ np.array(by_unit, np.float64).transpose(0, 2, 1)

    def _overall(self, tallies: NDArray[np.float64]) -> Overall:
        return overall(tallies, self._hierarchy.leaves)


def _estimate(values: NDArray[np.float64]) -> Estimate:
    low, high = np.quantile(values[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Estimate(value=values[0], low=low, high=high)
