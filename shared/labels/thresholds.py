"""From probabilities to labels."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

DECIMALS = 6


def reported(probabilities: ArrayLike) -> NDArray[np.float64]:
    """Probabilities as users see them."""
    return np.asarray(probabilities, np.float64).round(DECIMALS)


def given_labels(probabilities: ArrayLike, threshold: ArrayLike) -> NDArray[np.bool_]:
    """A label is given from the threshold up, and never for NaN. There may be a threshold for each label.

    The reported figure decides, so that a printed 0.35 has its label at 0.35, though as a float32 it lies below.
    """
    return reported(probabilities) >= np.asarray(threshold)


def label_sets(probabilities: ArrayLike, names: Sequence[str], threshold: ArrayLike) -> list[frozenset[str]]:
    """`probabilities` has a row for each text and a column for each of `names`."""
    return [frozenset(compress(names, row)) for row in given_labels(probabilities, threshold).tolist()]
