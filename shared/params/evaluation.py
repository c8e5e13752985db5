"""The steps that evaluate a model and tune its thresholds."""

from operator import not_

from pydantic import Field

from pctl.shared.labels.decision_rule import DecisionRule, Tuning
from pctl.shared.params.common import Report, RowsReport
from pctl.shared.spec import Spec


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


class JoinFoldsParams(Spec):
    files: list[str]


class TuneParams(DecisionRule):
    tuning: Tuning


class TuneReport(Report):
    threshold: float
    thresholds: dict[str, float]

    def applied_to[R: DecisionRule](self, rule: R) -> R:
        return rule.model_copy(update={"threshold": self.threshold, "thresholds": self.thresholds})


class EvaluateParams(DecisionRule):
    """Dev rows have neither folds nor tuning."""

    folds: int | None = Field(default=None, exclude_if=not_)
    tuning: Tuning | None = Field(default=None, exclude_if=not_)


class EvaluationReport(RowsReport):
    folds: int | None = Field(default=None, exclude_if=not_)
    vote: Scores
    members: list[Scores]
    unlabelled_rows: int = 0
    false_alarms: int = 0
    """How many of the rows that have no gold label the vote gave one."""
