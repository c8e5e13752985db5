"""How a vote and its members did on the rows that they were evaluated on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from pctl.scheduler.outputs.evaluated import EvaluatedRows
from pctl.shared.datasets.held_out import fingerprint
from pctl.shared.stats.intervals import Bootstrap, Estimate, Estimates
from pctl.shared.stats.metrics import Overall
from pctl.shared.stats.voting import soft_vote

THRESHOLDS = tuple(percent / 100 for percent in range(1, 100))
_MISTAKES = 12


@dataclass(frozen=True, kw_only=True)
class MemberScores:
    title: str
    weight: float
    alone: dict[str, float]
    without: dict[str, float] | None
    """The vote of the others, if there are any."""
    adds: dict[str, Estimate] | None
    """The whole vote less `without`."""


@dataclass(frozen=True, kw_only=True)
class SeedRange:
    base: str
    seeds: int
    lowest: dict[str, float]
    highest: dict[str, float]


class Mistake(NamedTuple):
    """Labels come with their probabilities. A group has none, nor has any label of a row that was not scored."""

    id: str
    text: str
    missed: dict[str, float | None]
    wrong: dict[str, float | None]
    right: dict[str, float | None]


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    evaluated: EvaluatedRows
    rows: int
    folds: int
    """0 for dev rows."""
    unscored: int
    scores: Estimates
    members: list[MemberScores]
    seeds: list[SeedRange]
    curves: Overall
    """At each of THRESHOLDS."""
    wrong_rows: int
    mistakes: list[Mistake]
    """The worst, each text once."""


def evaluate(evaluated: EvaluatedRows, bases: Sequence[str]) -> Evaluation:
    """`bases` names each member's base."""
    bootstrap = Bootstrap(evaluated.gold, evaluated.texts, evaluated.labels)
    members = [_member_scores(evaluated, bootstrap, place) for place in range(len(evaluated.members))]
    mistakes = sorted(_mistakes(evaluated), key=_gravity, reverse=True)
    distinct: dict[str, Mistake] = {}
    for mistake in mistakes:
        distinct.setdefault(fingerprint(mistake.text), mistake)
    return Evaluation(
        evaluated=evaluated,
        rows=len(evaluated.gold),
        folds=int(evaluated.evaluator.folds.max()) + 1 if evaluated.evaluator.folds.any() else 0,
        unscored=int(np.isnan(evaluated.vote).any(axis=1).sum()),
        scores=bootstrap.estimate(evaluated.predicted),
        members=members,
        seeds=list(_seed_ranges(members, bases)),
        curves=bootstrap.at_thresholds(evaluated.vote, THRESHOLDS),
        wrong_rows=len(mistakes),
        mistakes=list(islice(distinct.values(), _MISTAKES)),
    )


def _member_scores(evaluated: EvaluatedRows, bootstrap: Bootstrap, place: int) -> MemberScores:
    by_member, weights = list(evaluated.by_member), list(evaluated.weights)
    of_member, weight = by_member.pop(place), weights.pop(place)
    others = evaluated.decide(soft_vote(by_member, weights)) if by_member else None
    return MemberScores(
        title=evaluated.members[place],
        weight=weight,
        alone=bootstrap.values(evaluated.decide(of_member)),
        without=bootstrap.values(others) if others else None,
        adds=bootstrap.difference(evaluated.predicted, others) if others else None,
    )


def _seed_ranges(members: list[MemberScores], bases: Sequence[str]) -> Iterator[SeedRange]:
    for base in dict.fromkeys(bases):
        if len(runs := [member.alone for member, own in zip(members, bases, strict=True) if own == base]) > 1:
            lowest, highest = ({name: end(run[name] for run in runs) for name in Overall._fields} for end in (min, max))
            yield SeedRange(base=base, seeds=len(runs), lowest=lowest, highest=highest)


def _mistakes(evaluated: EvaluatedRows) -> Iterator[Mistake]:
    for row, (given, truth) in enumerate(zip(evaluated.predicted, evaluated.gold, strict=True)):
        if given != truth:
            scored = not np.isnan(evaluated.vote[row]).any()
            chances = dict(zip(evaluated.labels.names, evaluated.vote[row].tolist(), strict=True)) if scored else {}
            right = given & evaluated.labels.with_ancestors(truth)
            kinds = (
                {name: chances.get(name) for name in sorted(names)} for names in (truth - given, given - right, right)
            )
            yield Mistake(evaluated.ids[row], evaluated.texts[row], *kinds)


def _gravity(mistake: Mistake) -> float:
    """How far the probabilities of the labels that it got wrong are from the truth, in all."""
    return sum(1 - (chance or 0) for chance in mistake.missed.values()) + sum(filter(None, mistake.wrong.values()))
