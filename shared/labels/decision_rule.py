"""When a label is given. `hierarchy.py` applies a rule, and `stats/tuning.py` finds its thresholds."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pctl.shared.labels.label_set import LabelSet
from pctl.shared.spec import Spec

Threshold = Annotated[float, Field(gt=0, le=1)]


class Tuning(Spec):
    tune: Literal["off", "one", "per-label"] = "off"
    measure: Literal["micro_f1", "hierarchical_f1", "macro_f1"] = "micro_f1"


class DecisionRule(Spec):
    labels: LabelSet
    threshold: Threshold
    thresholds: dict[str, Threshold] = {}
    """For the labels that have one of their own."""
    back_off: bool = False
    """Whether to name a group that reaches `threshold`, though none of its labels is given."""

    @model_validator(mode="after")
    def _thresholds_are_of_labels(self) -> Self:
        if unknown := self.thresholds.keys() - self.labels.labels.keys():
            raise ValueError(f"{min(unknown)!r} has a threshold, and is not a label")
        return self

    @property
    def label_thresholds(self) -> list[float]:
        """In the order of `labels.names`."""
        return [self.thresholds.get(name, self.threshold) for name in self.labels.labels]

    @property
    def node_thresholds(self) -> list[float]:
        """The whole rule as numbers: for the labels, and then for the groups."""
        return self.label_thresholds + [self.threshold if self.back_off else math.inf] * len(self.labels.groups)

    @property
    def rule_fields(self) -> dict[str, Any]:
        """To hand the rule on to another record, or to a task."""
        return {name: getattr(self, name) for name in DecisionRule.model_fields}

    def overridden(self, threshold: float | None = None, back_off: bool | None = None) -> Self:
        """A threshold that the user gives holds for every label."""
        update: dict[str, Any] = {} if threshold is None else {"threshold": threshold, "thresholds": {}}
        return self.model_copy(update=update | ({} if back_off is None else {"back_off": back_off}))

    def in_words(self) -> str:
        low, high = min(self.label_thresholds), max(self.label_thresholds)
        start = f"a probability of {low}" if low == high else f"its own threshold ({low} to {high})"
        return f"gives a label from {start} up" + ", and backs off to groups" * self.back_off
