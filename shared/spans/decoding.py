"""From each word's evidence to runs of words. They are found for every label, since thresholds can change later."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

WORD_SPANS = pa.list_(
    pa.struct({"label": pa.int16(), "first": pa.int32(), "last": pa.int32(), "strength": pa.float32()})
)
"""A text's spans. Each has its label's place, its first and last word, and its evidence as a share of the strongest."""

# These are shares of the evidence of a label's strongest word. They were chosen by cross-validation on the memes.
_EDGE = 0.5
"""A span reaches as far as its words have this much."""
_PEAK = 0.7
"""One of its words must have this much."""
_EVERYWHERE = 0.35
"""If the other words have this much on average, the whole text is the span, as it often is for a smear."""


def word_spans(evidence: Sequence[NDArray[np.float32]]) -> pa.ListArray:
    """`evidence` has words by labels for each text, above 0 somewhere in every column. Each label gets a span."""
    if not evidence:
        return pa.array([], WORD_SPANS)
    # Labels by words. A word without evidence follows each text, so that no run goes on into the next.
    gap = np.zeros((1, evidence[0].shape[1]), np.float32)
    shares = np.concatenate([part for each in evidence for part in (_shares(each), gap)]).T.ravel()
    starts = np.cumsum([0, *(len(each) + 1 for each in evidence)])
    begins, ends = np.flatnonzero(np.diff(shares >= _EDGE, prepend=False)).reshape(-1, 2).T
    # Between runs the shares are lower, so the highest up to the next run is the run's own.
    peaks = np.maximum.reduceat(shares, begins)
    begins, ends, peaks = (each[peaks >= _PEAK] for each in (begins, ends, peaks))
    labels, places = np.divmod(begins, starts[-1])
    texts = np.searchsorted(starts, places, side="right") - 1
    first = places - starts[texts]
    columns = labels, first, first + ends - begins - 1, peaks
    order, fields = np.argsort(texts, kind="stable"), list(WORD_SPANS.value_type)
    spans = pa.StructArray.from_arrays(
        [pa.array(column[order], field.type) for column, field in zip(columns, fields, strict=True)], fields=fields
    )
    return pa.ListArray.from_arrays(np.searchsorted(texts[order], np.arange(len(starts))).astype(np.int32), spans)


def _shares(evidence: NDArray[np.float32]) -> NDArray[np.float32]:
    shares = evidence / evidence.max(axis=0)
    return np.where(shares.sum(axis=0) - 1 >= _EVERYWHERE * (len(shares) - 1), np.float32(1), shares)
