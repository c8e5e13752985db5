"""A model: a named, versioned list of members, and all that is needed to vote them."""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, JsonValue

from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.records.files import Stored
from pctl.shared.records.member import Kind, Reads
from pctl.shared.records.spec import Spec
from pctl.shared.records.tasks import HubModel, Output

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


class ScoreLine(NamedTuple):
    title: str
    hierarchical_f1: float
    micro_f1: float
    macro_f1: float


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
    """What it was trained and judged on, kept for distilling it. They are not exported."""
    teacher: str | None = None
    """The model that it was distilled from."""
    distillation: dict[str, JsonValue] | None = None
    """The report of the `compare` step, and `speed_up`."""
    leaky: bool = False
    """Whether the dev texts were pseudo-labelled and trained on."""
    evaluation: dict[str, JsonValue] | None = None
    """The report of the `evaluate` step on the dev rows."""
    cross_validation: dict[str, JsonValue] | None = None
    """The same on the training rows, each scored by the members that were trained without its fold."""

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    def score_tables(self) -> dict[str, list[ScoreLine]]:
        """By what was judged, out of fold first: a line for each member, and last for the vote."""
        tables = {}
        if report := dict[str, Any](self.cross_validation or {}):
            tables[f"{report['rows']:,} rows, out of {report['folds']} folds"] = self._lines(report, "")
        if report := dict[str, Any](self.evaluation or {}):
            tables[f"{report['rows']:,} dev rows"] = self._lines(report, " (leaky)" * self.leaky)
        return tables

    def beside_teacher(self) -> list[str]:
        """Sentences on how a student compares, if it is one."""
        if not (report := dict[str, Any](self.distillation or {})):
            return []
        held_out, dev = report["held_out"], report.get("dev")
        sentences = [
            f"Distilled from {self.teacher}. On {held_out['rows']:,} held-out rows it gave the vote's labels to "
            f"{held_out['same_labels']:.1%}, with a micro F1 of {held_out['micro_f1_against_vote']:.3f} against them."
        ]
        if dev:
            sentences.append(
                f"On the dev rows it gave the vote's labels to {dev['same_labels']:.1%}, and its micro F1 is "
                f"{dev['student_micro_f1']:.3f}, against the vote's {dev['teacher_micro_f1']:.3f}."
            )
        if report["speed_up"]:
            sentences.append(f"It scored the held-out rows {report['speed_up']:.1f} times as fast as the vote.")
        return sentences

    def _lines(self, report: dict[str, Any], mark: str) -> list[ScoreLine]:
        titles = [*(member.title for member in self.members), "student" if self.teacher else "vote"]
        return [
            ScoreLine(title + mark, scores["hierarchical_f1"], scores["micro_f1"], scores["macro_f1"])
            for title, scores in zip(titles, [*report["members"], report["vote"]], strict=True)
        ]
