"""Which members score together, and what they need to know of the vote."""

from collections.abc import Iterator
from typing import NamedTuple

from pctl.shared.labels.label_set import LabelSet
from pctl.shared.records.member import Precision
from pctl.shared.records.model import Model
from pctl.shared.records.spec import Spec

_MOST_TOGETHER = 8
"""Members that score together are in memory together."""


class VoteSettings(Spec):
    labels: tuple[str, ...]
    weights: tuple[float, ...] = ()
    """Of the members that score together."""
    thresholds: tuple[float, ...] = ()
    """Of the labels, and then of any groups. Rows that lie near one are scored exactly.

    A panel that is only part of a vote has none, since it cannot tell which rows those are.
    """
    hierarchy: LabelSet | None = None
    """If the model backs off to groups."""


class MemberGroup(NamedTuple):
    places: list[int]
    """In the model's members."""
    vote_settings: VoteSettings


def scores_file(number: int) -> str:
    """Of the member with that place in its panel."""
    return f"scores-{number}.parquet"


def member_groups(model: Model, precision: Precision) -> Iterator[MemberGroup]:
    """Encoders score together, to share their work and see their vote. Any other member scores alone."""
    encoders = [place for place, member in enumerate(model.members) if member.kind == "encoder"]
    groups = [encoders[start : start + _MOST_TOGETHER] for start in range(0, len(encoders), _MOST_TOGETHER)]
    groups += [[place] for place in range(len(model.members)) if place not in encoders]
    for places in sorted(groups):
        vote_settings = VoteSettings(labels=tuple(model.labels.names))
        # Only the choice of an arithmetic looks at the vote. Elsewhere it stays out of the task's key.
        if precision == "auto" and places[0] in encoders:
            vote: dict[str, object] = {"weights": tuple(model.members[place].weight for place in places)}
            if len(groups) == 1:
                vote["thresholds"] = tuple(model.node_thresholds if model.back_off else model.label_thresholds)
                vote["hierarchy"] = model.labels if model.back_off else None
            vote_settings = vote_settings.model_copy(update=vote)
        yield MemberGroup(places, vote_settings)
