"""The kinds of member: a module for each, listed in `KINDS`. Nothing outside these modules branches on the kind."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from pctl.scheduler.plans.bases import Base
from pctl.scheduler.plans.members.encoder import Encoder
from pctl.scheduler.plans.members.kind import MemberKind, TrainedKind
from pctl.scheduler.plans.members.llm import ZeroShot
from pctl.scheduler.plans.members.t5 import T5
from pctl.shared.errors import InputError
from pctl.shared.params.common import Precision
from pctl.shared.params.scoring import ScoreParams, VoteSettings
from pctl.shared.records.model import Model

KINDS: dict[str, MemberKind] = {kind.name: kind for kind in (T5(), ZeroShot(), Encoder())}
"""A base goes to the first kind that takes it. Encoders take any, so they come last."""


class MemberGroup(NamedTuple):
    """Members that score in one task."""

    kind: MemberKind
    places: list[int]
    """In the model's members."""
    params: ScoreParams


def kind_for(base: Base) -> TrainedKind:
    return next(kind for kind in KINDS.values() if isinstance(kind, TrainedKind) and kind.takes(base))


def member_groups(model: Model, precision: Precision, *, spans: bool = False) -> list[MemberGroup]:
    """With `spans`, the first group that can find them is asked to."""
    by_kind = defaultdict(list)
    for place, member in enumerate(model.members):
        if member.kind not in KINDS:
            raise InputError(f"{model.reference} has a member of the unknown kind {member.kind!r}. Upgrade pctl.")
        by_kind[member.kind].append(place)
    groups = [
        MemberGroup(KINDS[name], list(places), _params(model, precision, KINDS[name], places))
        for name, alike in by_kind.items()
        for places in batched(alike, KINDS[name].group_size, strict=False)
    ]
    groups.sort(key=lambda group: group.places)
    for place, group in [each for each in enumerate(groups) if spans and each[1].kind.finds_spans][:1]:
        vote = group.params.vote.model_copy(update={"spans": True})
        groups[place] = group._replace(params=group.params.model_copy(update={"vote": vote}))
    return groups


def _params(model: Model, precision: Precision, kind: MemberKind, places: Sequence[int]) -> ScoreParams:
    """`auto` is checked against the whole vote. Where that cannot be done in one task, it means fp32."""
    labels = tuple(model.labels.names)
    if precision != "auto" or not kind.checks_precision or len(places) < len(model.members):
        return ScoreParams(precision="fp32" if precision == "auto" else precision, vote=VoteSettings(labels=labels))
    vote = VoteSettings(
        labels=labels,
        weights=tuple(member.weight for member in model.members),
        thresholds=tuple(model.node_thresholds if model.back_off else model.label_thresholds),
        hierarchy=model.labels if model.back_off else None,
    )
    return ScoreParams(precision="auto", vote=vote)
