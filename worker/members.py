"""Scoring with a member of any kind. Only the kind's own module imports its model library."""

import gc
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pctl.shared.member import MemberCard, Precision, Preparation
from pctl.shared.settings import Llm
from pctl.shared.tables.schemas import OK
from pctl.worker.work import Pretrained, Progress

Scores = NDArray[np.float32]
"""Probabilities, rows by labels. A row that could not be scored is NaN."""


class Scorer(Protocol):
    """What `load(folder, card, *, base, precision, llm)` in `pctl.worker.<kind>.scorer` returns.

    A kind's own scorer is given texts that are prepared and distinct, and at least one.
    """

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def precision(self) -> str:
        """The path that runs, never `auto`."""

    def score(self, texts: Sequence[str], progress: Progress) -> Scores: ...


class Member:
    """A scorer of raw texts: it prepares them as in training, and scores a repeated one once."""

    def __init__(self, scorer: Scorer, preparation: Preparation) -> None:
        self.labels, self.precision = scorer.labels, scorer.precision
        self._scorer, self._preparation = scorer, preparation
        self.counts: Mapping[str, int] = {}
        """What the scorer had to drop in the latest call of `score`, if it is of a kind that drops anything."""

    def score(self, texts: Sequence[str], progress: Progress = lambda done, total, *, loss=None: None) -> Scores:
        distinct: dict[str, int] = {}
        places = [distinct.setdefault(self._preparation.prepare(text), len(distinct)) for text in texts]
        self.counts = {}
        if not places:
            return np.empty((0, len(self.labels)), np.float32)
        scores = self._scorer.score(list(distinct), progress)
        self.counts = getattr(self._scorer, "counts", {})
        return scores[places]


def load_member(folder: Path, *, base: Pretrained | None, precision: Precision, llm: Llm | None) -> Member:
    card = MemberCard.read(folder)
    kind = import_module(f"pctl.worker.{card.kind}.scorer")
    return Member(kind.load(folder, card, base=base, precision=precision, llm=llm), card.preparation)


_warm: dict[tuple[Path, Pretrained | None, Precision, Llm | None], Member] = {}


def open_member(
    folder: Path, *, base: Pretrained | None = None, precision: Precision = "auto", llm: Llm | None = None
) -> Member:
    """The last member stays loaded, so a folder's content must not change while this process lives."""
    key = (folder, base, precision, llm)
    if key not in _warm:
        release_member()
        _warm[key] = load_member(folder, base=base, precision=precision, llm=llm)
    return _warm[key]


def release_member() -> None:
    """Free the warm member's memory for another model."""
    if _warm:
        _warm.clear()
        gc.collect()


def texts_to_score(shard: pa.Table) -> list[str]:
    texts: list[str] = shard["text"].filter(_is_ok(shard)).to_pylist()
    return texts


def write_scores(path: Path, shard: pa.Table, labels: Sequence[str], scores: Scores) -> None:
    """`scores` has a row for each of `texts_to_score(shard)`. Its NaN rows and the shard's other rows become null."""
    spread = np.full((shard.num_rows, len(labels)), np.nan, np.float32)
    spread[_is_ok(shard)] = scores
    missing = np.isnan(spread).any(axis=1)
    pq.write_table(pa.table([pa.array(column, mask=missing) for column in spread.T], names=list(labels)), path)


def _is_ok(shard: pa.Table) -> NDArray[np.bool_]:
    return np.array([status == OK for status in shard["status"].to_pylist()], dtype=bool)
