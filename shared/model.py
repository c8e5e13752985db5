"""A model: a named, versioned list of members, and all that is needed to vote them."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, JsonValue

from pctl.shared.files import Stored
from pctl.shared.labels import LabelSet
from pctl.shared.member import Kind, Reads
from pctl.shared.spec import Spec
from pctl.shared.tasks import HubModel, Output

LEAK_NOTE = "This model was trained on its own labels for the dev texts, so its scores on those texts are inflated."

Threshold = Annotated[float, Field(gt=0, le=1)]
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


class Model(Spec):
    name: str
    version: int = 0
    """0 until it is published."""
    created: datetime | None = None
    job: str | None = None
    members: tuple[Member, ...]
    labels: LabelSet
    threshold: Threshold
    reads: Reads
    recipe: dict[str, JsonValue] = {}
    """Every setting that it was trained with."""
    data: tuple[DataFile, ...] = ()
    leaky: bool = False
    """Whether the dev texts were pseudo-labelled and trained on."""
    evaluation: dict[str, JsonValue] | None = None
    """The report of the `evaluate` step on the dev rows."""

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    def dev_scores(self) -> list[tuple[str, float, float, float]]:
        """The title and the hierarchical, micro and macro F1 of each member, and last of the vote."""
        if not (evaluation := dict[str, Any](self.evaluation or {})):
            return []
        titles = [*(member.title for member in self.members), "vote"]
        return [
            (title + " (leaky)" * self.leaky, scores["hierarchical_f1"], scores["micro_f1"], scores["macro_f1"])
            for title, scores in zip(titles, [*evaluation["members"], evaluation["vote"]], strict=True)
        ]
