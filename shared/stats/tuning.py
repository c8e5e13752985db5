"""Finding thresholds, and evaluating rows by thresholds that were not found on them."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pctl.shared.labels.decision_rule import DecisionRule, Tuning
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.thresholds import reported
from pctl.shared.params.evaluation import EvaluateParams, TuneReport
from pctl.shared.stats.metrics import Floats, f1_of

Marks = NDArray[np.bool_]

_CANDIDATES = tuple(step / 100 for step in range(2, 96))
_HALFWAY_ROWS = 50  # A label with this many gold rows moves halfway from the common threshold to its own best.


def tuned(
    rule: DecisionRule, tuning: Tuning, probabilities: NDArray[np.float32], gold: Sequence[Set[str]]
) -> DecisionRule:
    if tuning.tune == "off":
        return rule
    names = rule.labels.names
    truth = np.array([[name in row for name in names] for row in gold])
    search = _Search(rule, tuning, np.nan_to_num(reported(probabilities)), truth)
    common = _best(search.common_curve(), near=rule.threshold)
    own = {}
    if tuning.tune == "per-label":
        for name, curve, rows in zip(names, search.label_curves(common), truth.sum(axis=0).tolist(), strict=True):
            own[name] = round(common + (_best(curve, near=common) - common) * rows / (rows + _HALFWAY_ROWS), 3)
    return rule.model_copy(update={"threshold": common, "thresholds": own})


@dataclass(frozen=True)
class Evaluator:
    """The rule behind a reported score. Each fold's thresholds are tuned on the other folds."""

    rule: DecisionRule
    tuning: Tuning
    gold: list[frozenset[str]]
    folds: NDArray[np.int64]

    @classmethod
    def of(cls, params: EvaluateParams, rows: pa.Table, tuned_elsewhere: TuneReport | None) -> Self:
        """From an `evaluate` task's parameters, its gold rows, and what a `tune` task found for it."""
        rule = DecisionRule(**params.rule_fields)
        return cls(
            tuned_elsewhere.applied_to(rule) if tuned_elsewhere else rule,
            params.tuning or Tuning(),
            list(map(frozenset, rows["labels"].to_pylist())),
            np.array(rows["fold"] if params.folds else np.zeros(rows.num_rows), np.int64),
        )

    def rules(self, probabilities: NDArray[np.float32]) -> list[DecisionRule]:
        """One for each fold."""
        others = (np.flatnonzero(self.folds != fold) for fold in range(self.folds.max() + 1))
        return [tuned(self.rule, self.tuning, probabilities[rows], [self.gold[row] for row in rows]) for rows in others]

    def by_row(self, rules: Sequence[DecisionRule]) -> Floats:
        return np.array([rule.node_thresholds for rule in rules])[self.folds]

    def decide(self, probabilities: NDArray[np.float32]) -> list[frozenset[str]]:
        thresholds = self.by_row(self.rules(probabilities))
        return list(map(frozenset, Hierarchy(self.rule.labels).names(probabilities, thresholds)))


class _Search:
    """The measure at every candidate threshold. Its columns are the labels, and the groups if it counts them."""

    def __init__(self, rule: DecisionRule, tuning: Tuning, scores: Floats, truth: Marks) -> None:
        hierarchy = Hierarchy(rule.labels)
        leaves = hierarchy.leaves
        columns = len(hierarchy.nodes) if tuning.measure == "hierarchical_f1" else leaves
        self._macro, self._scores = tuning.measure == "macro_f1", scores
        self._implies = hierarchy.implies[:leaves, :columns]
        self._truth = hierarchy.with_ancestors(truth)[:, :columns]
        self._backed = np.zeros(self._truth.shape)
        if rule.back_off:
            self._backed[:, leaves:] = hierarchy.group_probabilities(scores)[:, : columns - leaves]

    def common_curve(self) -> Floats:
        shared, predicted = np.zeros((2, self._truth.shape[1], len(_CANDIDATES)))
        for column, under in enumerate(self._implies.T > 0):
            scores = np.maximum(self._scores[:, under].max(axis=1, initial=0), self._backed[:, column])
            shared[column], predicted[column] = _reaching(scores, self._truth[:, column]), _reaching(scores, None)
        if self._macro:
            return np.asarray(f1_of(shared, predicted, self._truth.sum(axis=0)[:, None]).mean(axis=0))
        return f1_of(shared.sum(axis=0), predicted.sum(axis=0), self._truth.sum())

    def label_curves(self, common: float) -> list[Floats]:
        """For each label, with all the others at the common threshold."""
        given = self._scores >= common
        reasons = given @ self._implies + (self._backed >= common)
        totals = np.array([((reasons > 0) & self._truth).sum(), (reasons > 0).sum(), self._truth.sum()])
        curves = []
        for label, lineage in enumerate(self._implies > 0):
            scores, is_given = self._scores[:, label], given[:, label]
            # The nodes that a row has if, and only if, it is given this label.
            decided = reasons[:, lineage] == is_given[:, None]
            right, added = (decided & self._truth[:, lineage]).sum(axis=1), decided.sum(axis=1)
            rest = totals - [right[is_given].sum(), added[is_given].sum(), 0]
            shared, predicted, gold = (0, 0, right.sum()) if self._macro else rest
            curves.append(f1_of(shared + _reaching(scores, right), predicted + _reaching(scores, added), gold))
        return curves


def _reaching(scores: Floats, weights: NDArray[Any] | None) -> Floats:
    """For each candidate, the weight of the rows whose score is at least that."""
    bins = np.bincount(np.searchsorted(_CANDIDATES, scores, side="right"), weights, len(_CANDIDATES) + 1)
    return bins[::-1].cumsum(dtype=np.float64)[::-1][1:]


def _best(curve: Floats, near: float) -> float:
    """Where the rows cannot tell candidates apart, the one nearest to what would hold without them."""
    best = (candidate for candidate, value in zip(_CANDIDATES, curve, strict=True) if value >= curve.max() - 1e-12)
    return min(best, key=lambda candidate: abs(candidate - near))
