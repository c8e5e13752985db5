"""Scoring in a lower precision, held to the labels that fp32 would give.

The tolerance is that at least 99% of the rows get exactly the fp32 vote's labels, and that a probability is off by at
most 0.003 on average. A sample of the rows at hand is scored both ways, and a precision that strays is not used. Then
the rows that lie so near a threshold that its errors could carry them across are scored again in fp32.
"""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.params.scoring import VoteSettings
from pctl.shared.stats.voting import soft_vote

ComputePrecision = Literal["int8", "bf16", "fp32"]
MemberProbabilities = NDArray[np.float32]
"""Probabilities: members by rows by labels."""
Score = Callable[[NDArray[np.int64], ComputePrecision], MemberProbabilities]
"""Scores the rows with these numbers."""

_SAMPLE = 24
_FEW = 96
"""Rows. Up to here, checking a lower precision costs more than it saves."""
_MEAN_ERROR = 0.002
"""The limit for the sample, with room for its being small."""
_WRONG_SHARE = 0.006
"""The most rows that may be expected to have other labels than in fp32."""

log = logging.getLogger(__name__)


class Texts(NamedTuple):
    repeats: NDArray[np.int64]
    """How many of the user's rows each stands for."""
    costs: NDArray[np.int64]
    """In any unit. Of two rows that are as much in doubt, the cheaper is scored again."""


class Outcome(NamedTuple):
    by_member: MemberProbabilities
    precision: ComputePrecision
    exact_rows: int
    mean_error: float
    """Of the vote, on the sample."""


def score_within_tolerance(score: Score, texts: Texts, fast: Sequence[ComputePrecision], vote: VoteSettings) -> Outcome:
    """In the first of `fast` that passes."""
    repeats = texts.repeats
    everything = np.arange(len(repeats))
    if not fast or len(repeats) <= _FEW:
        return Outcome(score(everything, "fp32"), "fp32", len(repeats), 0.0)
    sample = np.random.default_rng(0).choice(everything, _SAMPLE, replace=False, p=repeats / repeats.sum())
    exact, rest = score(sample, "fp32"), np.setdiff1d(everything, sample)
    by_member = np.empty((len(exact), len(repeats), exact.shape[2]), np.float32)
    for precision in fast:
        try:
            by_member[:, sample] = score(sample, precision)
            error = float(np.abs(_vote(by_member[:, sample], vote) - _vote(exact, vote)).mean())
            if not error <= _MEAN_ERROR:  # NaN fails too.
                log.warning("%s is off by %.4f on average, so the next precision is tried.", precision, error)
                continue
            by_member[:, rest] = score(rest, precision)
        except RuntimeError as failure:
            log.warning("%s failed (%s), so the next precision is tried.", precision, str(failure).partition("\n")[0])
            continue
        in_fp32 = _rescore_doubtful_rows(score, by_member, sample, exact, texts, vote)
        return Outcome(by_member, precision, in_fp32, error)
    by_member[:, sample], by_member[:, rest] = exact, score(rest, "fp32")
    return Outcome(by_member, "fp32", len(repeats), 0.0)


def _rescore_doubtful_rows(
    score: Score,
    by_member: MemberProbabilities,
    rows: NDArray[np.int64],
    exact: MemberProbabilities,
    texts: Texts,
    vote: VoteSettings,
) -> int:
    """Put exact scores into `by_member`, starting with those of `rows`, until few labels are in doubt. Says how many.

    Each row scored again also shows how large errors are near a threshold, so no shape is assumed for them.
    """
    rough = _margins(by_member, vote)
    nearest, distances = np.abs(rough).argmin(1), np.abs(rough)
    errors, is_exact, allowed = np.empty(0), np.zeros(len(rough), bool), _tolerated_rows(int(texts.repeats.sum()))
    while True:
        by_member[:, rows], is_exact[rows] = exact, True
        moved = np.abs(_margins(exact, vote) - rough[rows])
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


def _tolerated_rows(rows: int) -> float:
    """An expected count that, with three standard deviations on top, is still within 1% of the rows."""
    return min(_WRONG_SHARE * rows, (math.sqrt(2.25 + rows / 100) - 1.5) ** 2)


def _vote(by_member: MemberProbabilities, vote: VoteSettings) -> NDArray[np.float64]:
    """Here one member's NaN spoils its row, which sends the row to fp32."""
    mean = soft_vote(list(by_member), vote.weights).astype(np.float64)
    return np.where(np.isnan(by_member).any(axis=0), np.nan, mean)


def _margins(by_member: MemberProbabilities, vote: VoteSettings) -> NDArray[np.float64]:
    """Rows by thresholds: how far above each the vote lies, in log-odds."""
    mean = _vote(by_member, vote)
    if vote.hierarchy:
        mean = np.hstack([mean, Hierarchy(vote.hierarchy).group_probabilities(mean)])
    return _log_odds(mean) - _log_odds(np.array(vote.thresholds))


def _log_odds(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    inside = probabilities.clip(1e-7, 1 - 1e-7)
    odds: NDArray[np.float64] = np.log(inside / (1 - inside))
    return odds
