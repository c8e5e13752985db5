"""The spans that users see: those of the given labels, with offsets into their own text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.thresholds import DECIMALS
from pctl.shared.spans.words import given_words

SPANS = pa.list_(
    pa.struct(
        {"label": pa.string(), "start": pa.int64(), "end": pa.int64(), "text": pa.string(), "score": pa.float64()}
    )
)

_PUNCTUATION = ".,;:!?\"'()[]*-\u2026\u2013\u2014\u2018\u2019\u201c\u201d"


def mark(
    texts: Sequence[str | None],
    found: pa.ListArray | None,
    probabilities: NDArray[np.float64],
    given: NDArray[np.bool_],
    hierarchy: Hierarchy,
) -> list[list[dict[str, Any]]]:
    """Each text's SPANS, in the order in which they start.

    `found` is what `word_spans` gave for the texts. Without it, the whole text stands for each label. `given` is rows
    by nodes, and a group takes the spans of the likeliest label under it.
    """
    runs = defaultdict(list)
    rows, nodes = given.nonzero()
    under = hierarchy.implies[: hierarchy.leaves].T
    labels = np.where(under[nodes] > 0, probabilities[rows], -1).argmax(axis=1)
    if found is not None:
        is_wanted = np.zeros(probabilities.shape, np.bool_)
        is_wanted[rows, labels] = True
        columns = [pc.list_parent_indices(found).to_numpy(), *(each.to_numpy() for each in found.flatten().flatten())]
        wanted = is_wanted[columns[0], columns[1]]
        for row, label, *run in zip(*(column[wanted].tolist() for column in columns), strict=True):
            runs[row, label].append(run)
    marked: list[list[dict[str, Any]]] = [[] for _ in texts]
    for row, of_row in groupby(zip(rows.tolist(), nodes.tolist(), labels.tolist(), strict=True), lambda each: each[0]):
        places = given_words(text := texts[row] or "")
        for _, node, label in of_row:
            for first, last, strength in runs.get((row, label)) or [[0, len(places) - 1, 1.0]]:
                start, end = places[first][0], places[last][1]
                start, end = _trimmed(text, start, end) if last - first + 1 < len(places) else (start, end)
                score = round(float(probabilities[row, label]) * strength, DECIMALS)
                marked[row].append(
                    {
                        "label": hierarchy.nodes[node],
                        "start": start,
                        "end": end,
                        "text": text[start:end],
                        "score": score,
                    }
                )
        marked[row].sort(key=lambda span: span["start"])
    return marked


def scored_texts(votes: pa.Table, texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """A translated row was scored by its translation."""
    return pc.coalesce(votes["translation"], texts) if "translation" in votes.column_names else texts


def mark_shard(
    votes: pa.Table,
    texts: pa.ChunkedArray,
    probabilities: NDArray[np.float64],
    given: NDArray[np.bool_],
    hierarchy: Hierarchy,
) -> list[list[dict[str, Any]]]:
    """As `mark`, for a shard's votes with their `spans`, if the model has any."""
    found = votes["spans"].combine_chunks() if "spans" in votes.column_names else None
    return mark(scored_texts(votes, texts).to_pylist(), found, probabilities, given, hierarchy)


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    """Without the punctuation that clings to its first and last word."""
    inner = text[start:end].strip(_PUNCTUATION).strip()
    start = text.index(inner, start) if inner else start
    return (start, start + len(inner)) if inner else (start, end)


def stretches(text: str, spans: Sequence[Mapping[str, Any]]) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether a span covers it."""
    covered = np.zeros(len(text), np.bool_)
    for span in spans:
        covered[span["start"] : span["end"]] = True
    pieces = groupby(zip(text, covered.tolist(), strict=True), lambda pair: pair[1])
    return [("".join(letter for letter, _ in piece), is_covered) for is_covered, piece in pieces]
