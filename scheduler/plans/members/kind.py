"""What planning needs to know about a kind of member."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from pctl.scheduler.plans.bases import Base
from pctl.scheduler.plans.graph import Graph, numbered
from pctl.scheduler.plans.training_rows import TrainingRows
from pctl.scheduler.recipes import Recipe
from pctl.shared import steps
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.params.scoring import ScoreParams, scores_file
from pctl.shared.records.model import Member
from pctl.shared.records.tasks import Output, Source


class Start(NamedTuple):
    """What a base's members are trained from."""

    base: Base
    weights: Source
    """The base itself, or what earlier stages made of it."""
    has_head: bool = False
    """Whether those stages left a classifier for the job's labels."""


class MemberKind:
    """The code that trains and scores such members lies in `pctl.worker.models.<name>`."""

    name: str
    stages: tuple[str, ...] = ()
    """The tables of a recipe that only this kind reads. A `--set` key without a dot goes to the first."""
    group_size = 1
    """How many score a shard in one task. They are in memory together."""
    finds_spans = False
    """Whether its scorer has evidence for single words."""
    checks_precision = False
    """Whether its scorer can hold a lower precision to fp32. If not, `auto` means fp32."""

    def add_scoring(
        self, graph: Graph, members: Sequence[Member], rows: Source, size: int, params: ScoreParams, title: str
    ) -> list[Output]:
        """Add the task in which a group of members scores `size` rows. Gives each member's scores."""
        inputs = numbered("member", (member.files for member in members)) | {"rows": rows}
        base = {"base": members[0].base} if members[0].base else {}
        task = graph.add(steps.SCORE, params, inputs | base, title).task
        return [Output(task=task, name=scores_file(number)) for number in range(len(members))]


class TrainedKind(MemberKind, ABC):
    """A kind whose members are trained from a base model."""

    @abstractmethod
    def takes(self, base: Base) -> bool: ...

    @abstractmethod
    def check(self, graph: Graph, base: Base, recipe: Recipe, labels: LabelSet) -> None:
        """Refuse what would only fail on a worker, and note what the user should know of the base."""

    def add_shared_stages(self, start: Start, rows: TrainingRows, labels: LabelSet) -> Start:
        """Add the tasks that all of the base's seeds build on."""
        return start

    @abstractmethod
    def add_member(self, start: Start, seed: int, rows: TrainingRows, labels: LabelSet, title: str) -> Member:
        """Add the tasks that train one member."""
