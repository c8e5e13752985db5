"""Which members score together, and what they need to know of the vote."""

from collections.abc import Iterator
from typing import NamedTuple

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
    """Of the labels. Rows that lie near one are scored exactly."""
    whole_vote: bool = True
    """Without it, nobody can tell which rows lie near a threshold, and int8 is too rough."""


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
        stakes = Stakes(
            labels=tuple(model.labels.names),
            weights=tuple(model.members[place].weight for place in places),
            thresholds=tuple(model.label_thresholds),
            whole_vote=len(groups) == 1,
        )
        # Only the choice of an arithmetic looks at the vote. Elsewhere it stays out of the task's key.
        chooses = precision == "auto" and places[0] in encoders
        yield Panel(places, stakes if chooses else Stakes(labels=stakes.labels))
