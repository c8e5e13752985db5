"""Scoring in a fast arithmetic, held to the labels that fp32 would give.

Faithful means that at least 99% of the rows get exactly the fp32 vote's labels, and that a probability is off by at
most 0.003 on average. A sample of the rows at hand is scored both ways, and an arithmetic that strays is not used. Then
the rows that lie so near a threshold that its errors could carry them across are scored again in fp32.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pctl.shared.decisions import Hierarchy
from pctl.shared.params.scoring import Stakes

Arithmetic = Literal["int8", "bf16", "fp32"]
Ballots = NDArray[np.float32]
"""Probabilities: members by rows by labels."""
Score = Callable[[NDArray[np.int64], Arithmetic], Ballots]
"""Scores the rows with these numbers."""

_SAMPLE = 24
_FEW = 96
"""Rows. Up to here, checking a fast arithmetic costs more than it saves."""
_MEAN_ERROR = 0.002
"""The limit for the sample, with room for its being small."""
_WRONG_SHARE = 0.006
"""The most rows that may be expected to have other labels than in fp32."""


class Texts(NamedTuple):
    repeats: NDArray[np.int64]
    """How many of the user's rows each stands for."""
    costs: NDArray[np.int64]
    """In any unit. Of two rows that are as much in doubt, the cheaper is scored again."""


class Outcome(NamedTuple):
    ballots: Ballots
    arithmetic: Arithmetic
    exact_rows: int
    mean_error: float
    """Of the vote, on the sample."""


def score_faithfully(score: Score, texts: Texts, fast: Sequence[Arithmetic], stakes: Stakes) -> Outcome:
    """In the first of `fast` that passes."""
    repeats = texts.repeats
    everything = np.arange(len(repeats))
    if not fast or len(repeats) <= _FEW:
        return Outcome(score(everything, "fp32"), "fp32", len(repeats), 0.0)
    sample = np.random.default_rng(0).choice(everything, _SAMPLE, replace=False, p=repeats / repeats.sum())
    exact, rest = score(sample, "fp32"), np.setdiff1d(everything, sample)
    ballots = np.empty((len(exact), len(repeats), exact.shape[2]), np.float32)
    for arithmetic in fast:
        ballots[:, sample] = score(sample, arithmetic)
        error = float(np.abs(_vote(ballots[:, sample], stakes) - _vote(exact, stakes)).mean())
        if error <= _MEAN_ERROR:
            ballots[:, rest] = score(rest, arithmetic)
            return Outcome(ballots, arithmetic, _settle(score, ballots, sample, exact, texts, stakes), error)
    ballots[:, sample], ballots[:, rest] = exact, score(rest, "fp32")
    return Outcome(ballots, "fp32", len(repeats), 0.0)


def _settle(
    score: Score, ballots: Ballots, rows: NDArray[np.int64], exact: Ballots, texts: Texts, stakes: Stakes
) -> int:
    """Put exact scores into `ballots`, starting with those of `rows`, until few labels are in doubt. Says how many.

    Each row scored again also shows how large errors are near a threshold, so no shape is assumed for them.
    """
    if not stakes.thresholds:
        ballots[:, rows] = exact
        return len(rows)
    rough = _margins(ballots, stakes)
    nearest, distances = np.abs(rough).argmin(1), np.abs(rough)
    errors, is_exact, allowed = np.empty(0), np.zeros(len(rough), bool), _allowance(int(texts.repeats.sum()))
    while True:
        ballots[:, rows], is_exact[rows] = exact, True
        moved = np.abs(_margins(exact, stakes) - rough[rows])
        errors = np.sort(np.append(errors, np.nan_to_num(moved[np.arange(len(rows)), nearest[rows]], nan=np.inf)))
        # Half of the errors that are large enough point towards the threshold. The next may be the largest yet.
        larger = len(errors) - np.searchsorted(errors, distances) + (distances < 2 * errors[-1])
        chances = np.where(np.isnan(rough), np.inf, larger / (len(errors) + 1) / 2).sum(1)
        risks = np.where(is_exact, 0, chances * texts.repeats)
        order = np.argsort(risks / texts.costs, kind="stable")
        doubtful = order[risks[order].cumsum() > allowed][::-1]
        if not len(doubtful):
            return int(is_exact.sum())
        rows = doubtful[: max(_SAMPLE, min(len(errors), len(doubtful) // 2))]  # The estimate improves on the way.
        exact = score(rows, "fp32")


def _allowance(rows: int) -> float:
    """An expected count that, with three standard deviations on top, is still within 1% of the rows."""
    return min(_WRONG_SHARE * rows, (math.sqrt(2.25 + rows / 100) - 1.5) ** 2)


def _vote(ballots: Ballots, stakes: Stakes) -> NDArray[np.float64]:
    """Unlike in `soft_vote`, a member's NaN spoils its row, which sends it to fp32."""
    vote: NDArray[np.float64] = np.average(ballots, axis=0, weights=stakes.weights)
    return vote


def _margins(ballots: Ballots, stakes: Stakes) -> NDArray[np.float64]:
    """Rows by thresholds: how far above each the vote lies, in log-odds."""
    vote = _vote(ballots, stakes)
    if stakes.hierarchy:
        vote = np.hstack([vote, Hierarchy(stakes.hierarchy).group_probabilities(vote)])
    return _log_odds(vote) - _log_odds(np.array(stakes.thresholds))


def _log_odds(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    inside = probabilities.clip(1e-7, 1 - 1e-7)
    odds: NDArray[np.float64] = np.log(inside / (1 - inside))
    return odds
