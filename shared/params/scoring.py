"""Which members score together, and what they need to know of the vote."""

from collections.abc import Iterator
from typing import NamedTuple

from pctl.shared.labels import LabelSet
from pctl.shared.member import Precision
from pctl.shared.model import Model
from pctl.shared.spec import Spec

_MOST_TOGETHER = 8
"""Members that score together are in memory together."""


class Stakes(Spec):
    labels: tuple[str, ...]
    weights: tuple[float, ...] = ()
    """Of the members that score together."""
    thresholds: tuple[float, ...] = ()
    """Of the labels, and then of any groups. Rows that lie near one are scored exactly.

    A panel that is only part of a vote has none, since it cannot tell which rows those are.
    """
    hierarchy: LabelSet | None = None
    """If the model backs off to groups."""


class Panel(NamedTuple):
    places: list[int]
    """In the model's members."""
    stakes: Stakes


def scores_file(number: int) -> str:
    """Of the member with that place in its panel."""
    return f"scores-{number}.parquet"


def panels(model: Model, precision: Precision) -> Iterator[Panel]:
    """Encoders score together, to share their work and see their vote. Any other member scores alone."""
    encoders = [place for place, member in enumerate(model.members) if member.kind == "encoder"]
    groups = [encoders[start : start + _MOST_TOGETHER] for start in range(0, len(encoders), _MOST_TOGETHER)]
    groups += [[place] for place in range(len(model.members)) if place not in encoders]
    for places in sorted(groups):
        stakes = Stakes(labels=tuple(model.labels.names))
        # Only the choice of an arithmetic looks at the vote. Elsewhere it stays out of the task's key.
        if precision == "auto" and places[0] in encoders:
            vote: dict[str, object] = {"weights": tuple(model.members[place].weight for place in places)}
            if len(groups) == 1:
                vote["thresholds"] = tuple(model.node_thresholds if model.back_off else model.label_thresholds)
                vote["hierarchy"] = model.labels if model.back_off else None
            stakes = stakes.model_copy(update=vote)
        yield Panel(places, stakes)
