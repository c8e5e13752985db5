"""What a scoring or vote job found. One shard is in memory at a time."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pctl.scheduler.outputs import tables
from pctl.shared.datasets.held_out import fingerprint
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.thresholds import reported
from pctl.shared.records.job import Job, Predictions
from pctl.shared.records.probabilities import probabilities
from pctl.shared.records.schemas import OCR_TEXT, OK, PICTURE
from pctl.shared.spans.marking import mark
from pctl.shared.store import Store

_EXAMPLES = 3


class Example(NamedTuple):
    probability: float
    id: str
    text: str
    translation: str | None
    spans: list[dict[str, Any]]
    """Of this label, in the translation if there is one."""
    picture: str | None
    """The hash of the row's picture, if it has one that was read."""


@dataclass(frozen=True, kw_only=True)
class Found:
    rows: int
    together: dict[str, int]
    """How many of those rows have each other label too, commonest first."""
    examples: list[Example]
    """The strongest, each text once."""


@dataclass(frozen=True, kw_only=True)
class Scored:
    statuses: dict[str, int]
    scored: int
    labelled: int
    """The rows with at least one label."""
    precisions: list[str]
    labels: dict[str, Found]
    """Commonest first. With back-off, groups stand among them."""


def read_scored(store: Store, job: Job, predictions: Predictions) -> Scored:
    hierarchy, labelled = Hierarchy(predictions.labels), 0
    names = hierarchy.nodes if predictions.back_off else predictions.labels.names
    together = np.zeros((len(names), len(names)), np.int64)
    examples: list[list[Example]] = [[] for _ in names]
    for shard in predictions.shards:
        votes, rows = tables.read_table(store, shard.votes), tables.read_table(store, shard.rows)
        found_spans = shard.spans and tables.read_table(store, shard.spans)["spans"].combine_chunks()
        chances = reported(probabilities(votes, predictions.labels.names))
        given = hierarchy.given(chances, predictions.node_thresholds)[:, : len(names)]
        if predictions.back_off:
            chances = np.hstack([chances, hierarchy.group_probabilities(chances)])
        together += (given.T.astype(np.float64) @ given).astype(np.int64)  # Only floats multiply fast.
        labelled += int(given.any(axis=1).sum())
        for at, best in enumerate(examples):
            examples[at] = _strongest(
                best,
                np.where(given[:, at], chances[:, at], 0),
                rows,
                votes,
                partial(_spans, found_spans, chances, hierarchy, at),
            )
    found = {}
    for at in np.argsort(-together.diagonal(), kind="stable").tolist():
        counts = Counter(dict(zip(names, together[at].tolist(), strict=True)))
        found[names[at]] = Found(
            rows=counts.pop(names[at]), together=dict((+counts).most_common()), examples=examples[at]
        )
    job_counts = tables.job_counts(store, job)
    return Scored(
        statuses=dict(job_counts.statuses.most_common()),
        scored=job_counts.statuses[OK],
        labelled=labelled,
        precisions=sorted(job_counts.precisions),
        labels=found,
    )


def _spans(
    found: pa.ListArray | None, chances: NDArray[np.float64], hierarchy: Hierarchy, node: int, row: int, text: str
) -> list[dict[str, Any]]:
    if found is None:
        return []
    only = np.arange(len(hierarchy.nodes))[None] == node
    return mark([text], found.take([row]), chances[row : row + 1, : hierarchy.leaves], only, hierarchy)[0]


def _strongest(
    best: list[Example],
    chances: NDArray[np.float64],
    rows: pa.Table,
    votes: pa.Table,
    spans: Callable[[int, str], list[dict[str, Any]]],
) -> list[Example]:
    """The best of `best` and of this shard's rows. Of equals, the earliest stays."""
    candidates = np.flatnonzero(chances > (best[-1].probability if len(best) == _EXAMPLES else 0))
    new: dict[str, Example] = {}
    for row in candidates[np.argsort(-chances[candidates], kind="stable")].tolist():
        if (key := fingerprint(text := rows["text"][row].as_py())) not in new:
            translation = votes["translation"][row].as_py() if "translation" in votes.column_names else None
            is_read = OCR_TEXT in rows.column_names and rows[OCR_TEXT][row].is_valid
            picture = rows[PICTURE][row].as_py() if is_read else None
            new[key] = Example(
                float(chances[row]),
                rows["id"][row].as_py(),
                text,
                translation,
                spans(row, translation or text),
                picture,
            )
            if len(new) == _EXAMPLES:
                break
    distinct: dict[str, Example] = {}
    for example in sorted([*best, *new.values()], key=lambda example: -example.probability):
        distinct.setdefault(fingerprint(example.text), example)
    return list(distinct.values())[:_EXAMPLES]
