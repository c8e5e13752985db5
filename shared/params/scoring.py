"""The steps that score a shard and vote on it."""

from operator import not_

from pydantic import Field

from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.params.common import Precision, Reads, Report, RowsReport
from pctl.shared.spec import Spec


class VoteSettings(Spec):
    """What the members of a group know of their vote. Only `auto` precision needs its weights and thresholds."""

    labels: tuple[str, ...]
    weights: tuple[float, ...] = ()
    thresholds: tuple[float, ...] = ()
    """Of the labels, and then of any groups of labels. Rows that lie near one are scored in fp32."""
    hierarchy: LabelSet | None = None
    """If the model backs off to groups."""
    spans: bool = Field(default=False, exclude_if=not_)
    """Whether the words behind each label are wanted too."""


class ScoreParams(Spec):
    precision: Precision
    """`auto` only for members that are the whole vote, as only they can tell which rows lie near a threshold."""
    vote: VoteSettings = Field(validation_alias="stakes", serialization_alias="stakes")


class ScoreReport(RowsReport):
    precision: str
    """What ran, never `auto`."""
    seconds: float = 0.0
    """Without loading and without `seconds_preparing`."""
    seconds_preparing: float = 0.0
    """Spent on converting weights to the precision."""
    rows_in_fp32: int = 0
    mean_error: float = 0.0
    """Of the vote against fp32, on the rows that were checked."""


class LabelParams(Spec):
    """For a step that turns a vote into labels."""

    labels: list[str]
    threshold: float | list[float]
    """One for all the labels, or one for each."""


class VoteParams(LabelParams):
    weights: list[float]
    reads: Reads
    back_off: DecisionRule | None = Field(default=None, exclude_if=not_)
    """The whole rule, if it also names groups."""


class VoteReport(Report):
    statuses: dict[str, int]
    labels: dict[str, int]
    """How many rows have each label, and with back-off each group."""


def scores_file(number: int) -> str:
    """The file of the member with that place in its group."""
    return f"scores-{number}.parquet"
