"""The soft vote, the same for a shard and for `predict`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pctl.shared.language import not_english
from pctl.shared.params.common import Reads
from pctl.shared.records.schemas import NOT_ENGLISH, OK


def soft_vote(by_member: Sequence[NDArray[np.float32]], weights: Sequence[float]) -> NDArray[np.float32]:
    """The weighted mean of probabilities, rows by labels. A voter with NaN for a row has no say in it."""
    total = np.zeros(by_member[0].shape, np.float64)
    say = np.zeros((len(total), 1), np.float64)
    for of_member, weight in zip(by_member, weights, strict=True):
        voted = ~np.isnan(of_member).any(axis=1)
        total[voted] += weight * of_member[voted].astype(np.float64)
        say[voted] += weight
    return np.divide(total, say, out=np.full_like(total, np.nan), where=say > 0).astype(np.float32)


def screened(texts: Sequence[str], statuses: Sequence[str], reads: Reads) -> list[str]:
    """The rows' statuses, once those that the model cannot read are marked as such."""
    if reads == "anything":
        return list(statuses)
    foreign = not_english([text if status == OK else "" for text, status in zip(texts, statuses, strict=True)])
    return [NOT_ENGLISH if is_foreign else status for status, is_foreign in zip(statuses, foreign, strict=True)]
