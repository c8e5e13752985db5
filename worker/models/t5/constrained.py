"""Decoding held to the label names, which gives each label the probability of being anywhere in the list.

The lists form a tree. One pass of the decoder over a branch's last name and the trie's forks gives the chance of every
label to come next. A label's probability is the sum of those chances, each weighted by its branch's own. Likely
branches are followed, and what comes after the others is estimated. With `min_branch` near 0 the result is exact.
"""

from dataclasses import dataclass

import numpy as np

from pctl.worker.models.t5.names import Floats, Names
from pctl.worker.models.t5.network import START, Decoder


@dataclass(frozen=True)
class _Branch:
    row: int
    labels: tuple[int, ...] = ()
    chance: float = 1.0
    after: int = START
    """The decoder's token that the last name comes after."""


def probabilities(decoder: Decoder, names: Names, follows: Floats, min_branch: float) -> Floats:
    """Rows by labels. `follows[a, b]` is how often b comes after a in the targets that have both."""
    totals = np.zeros((decoder.rows, names.none))
    branches = [_Branch(row) for row in range(decoder.rows)]
    while branches:
        places = [_write(decoder, names, branch) for branch in branches]
        logits = decoder.logits(np.ravel(places).tolist(), names.columns).cpu().double().numpy()
        grown = []
        for branch, place, own in zip(branches, places, np.split(logits, len(branches)), strict=True):
            coming, stop = _next_label(names, branch.labels, own)
            chances = branch.chance * coming
            # A ramp, since at a sharp cut a rounding error could move a probability by much.
            followed = chances * np.clip(2 * (chances / min_branch - 1), 0, 1)
            totals[branch.row] += chances + (chances - followed) @ _later_labels(coming, stop, follows)
            grown += [
                _Branch(branch.row, (*branch.labels, label), followed[label], after=place[1])
                for label in np.flatnonzero(followed > 0).tolist()
            ]
        branches = grown
    return totals.clip(0, 1)


def _write(decoder: Decoder, names: Names, branch: _Branch) -> list[int]:
    """Add a branch to the decoder. Returns the token that ends its last name, and the token at each fork."""
    if branch.labels:
        end = decoder.add(branch.row, branch.after, names.tokens[branch.labels[-1]])
        root = decoder.add(branch.row, end, [names.comma])
    else:
        end = root = decoder.begin(branch.row)
    places: dict[tuple[int, ...], int] = {(): root}
    for stem in names.stems:
        places[stem] = decoder.add(branch.row, places[stem[:-1]], stem[-1:])
    return [end, *(places[fork] for fork in names.forks)]


def _next_label(names: Names, written: tuple[int, ...], logits: Floats) -> tuple[Floats, float]:
    """The chance of each label to come next, and of the list to end here."""
    logs = names.log_chances(logits[1:])
    if not written:
        return np.exp(logs[:-1]), np.exp(logs[-1])
    if len(written) == names.none:
        return np.zeros(names.none), 1.0
    logs[list(written)] = -np.inf
    comma, eos = logits[0, -2:] - np.logaddexp(*logits[0, -2:])
    return np.exp(comma + logs[:-1] - np.logaddexp.reduce(logs[:-1])), np.exp(eos)


def _later_labels(coming: Floats, stop: float, follows: Floats) -> Floats:
    """At [a, b], an estimate of the chance that b is written somewhere after a, if a comes next.

    It weighs b against the end of the list and against the labels that would pass b over. For independent labels in a
    fixed order that is exact.
    """
    ahead = follows * coming
    passed_over = stop + ahead.sum(axis=1) - ahead.T
    later: Floats = ahead / np.maximum(ahead + passed_over, np.finfo(float).tiny)
    return later
