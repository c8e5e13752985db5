"""The zero-shot member: an LLM that is given the labels' meanings. Nothing is trained."""

from collections.abc import Sequence

from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.plans.members.kind import MemberKind
from pctl.shared import steps
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.params.augment import zero_shot_settings
from pctl.shared.params.common import NoParams
from pctl.shared.params.scoring import ScoreParams
from pctl.shared.records.member import CARD, MemberCard
from pctl.shared.records.model import Member
from pctl.shared.records.schemas import SCORES_FILE
from pctl.shared.records.tasks import Output, Source


class ZeroShot(MemberKind):
    name = "llm"

    def member(self, graph: Graph, labels: LabelSet) -> Member:
        llm = graph.llm("The zero-shot baseline", "choose another recipe")
        settings = zero_shot_settings(labels, llm).model_dump()
        MemberCard(kind=self.name, labels=tuple(labels.names), settings=settings).write(graph.scratch)
        return Member(title=f"{llm} zero-shot", kind=self.name, files=graph.folder({CARD: graph.scratch / CARD}))

    def add_scoring(
        self, graph: Graph, members: Sequence[Member], rows: Source, size: int, params: ScoreParams, title: str
    ) -> list[Output]:
        graph.llm("A zero-shot member", "choose a model without one")
        scores = graph.add(steps.ZERO_SHOT, NoParams(), {"member": members[0].files, "rows": rows}, title, SCORES_FILE)
        graph.llm_calls[scores.task] = size
        return [scores]
