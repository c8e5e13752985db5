"""A model: a named, versioned list of members, and all that is needed to vote them."""

from datetime import datetime
from operator import not_
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.params.common import Reads
from pctl.shared.params.distill import DistillationReport
from pctl.shared.params.evaluation import EvaluationReport
from pctl.shared.records.files import Stored
from pctl.shared.records.member import Kind
from pctl.shared.records.tasks import HubModel, Output
from pctl.shared.spec import Spec

LEAK_NOTE = "This model was trained on its own labels for the dev texts, so its scores on those texts are inflated."

Weight = Annotated[float, Field(gt=0)]


class Member(Spec):
    title: str
    kind: Kind
    files: Stored | Output
    """An Output only until the job that trains the member has finished."""
    base: Stored | HubModel | None = None
    """What the member's adapters need beside them."""
    weight: Weight = 1.0


class DataFile(Spec):
    role: str
    name: str
    rows: int
    digest: str


class Model(DecisionRule):
    name: str
    version: int = 0
    """0 until it is published."""
    created: datetime | None = None
    job: str | None = None
    members: tuple[Member, ...]
    reads: Reads
    recipe: dict[str, JsonValue] = {}
    """Every setting that it was trained with."""
    data: tuple[DataFile, ...] = ()
    rows: dict[Literal["train", "dev"], Stored | Output] = {}
    """What it was trained and evaluated on, kept for distilling it. They are not exported."""
    teacher: str | None = None
    """The model that it was distilled from."""
    distillation: DistillationReport | None = None
    leaky: bool = False
    """Whether the dev texts were pseudo-labelled and trained on."""
    underfits: bool = Field(default=False, exclude_if=not_)
    """Whether no member fitted even its training rows better than the labels' shares do."""
    evaluation: EvaluationReport | None = None
    """On the dev rows."""
    cross_validation: EvaluationReport | None = None
    """On the training rows, each scored by the members that were trained without its fold."""

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"
