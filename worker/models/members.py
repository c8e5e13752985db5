"""Scoring with a member of any kind. Only the kind's own module imports its model library."""

import gc
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pctl.shared.params.scoring import VoteSettings
from pctl.shared.records.member import MemberCard, Precision, Preparation
from pctl.shared.settings import Llm
from pctl.shared.tables.schemas import OK
from pctl.worker.model_cache import ModelCache
from pctl.worker.work import Pretrained, Progress, Report, Work

Scores = NDArray[np.float32]
"""Probabilities, rows by labels. A row that could not be scored is NaN."""


class Scored(NamedTuple):
    by_member: list[Scores]
    """One for each member, with the labels in the order of the vote_settings."""
    report: Report


class Voters(Protocol):
    """The members of one panel, loaded. They take raw texts, prepare them as in training, and score a repeat once."""

    def score(self, texts: Sequence[str], vote_settings: VoteSettings, progress: Progress) -> Scored: ...


class Scorer(Protocol):
    """What `load(folder, card, *, base, precision, llm)` in `pctl.worker.<kind>.scorer` returns, for a T5 or an LLM.

    It is given texts that are prepared and distinct, and at least one.
    """

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def precision(self) -> str:
        """The path that runs, never `auto`."""

    def score(self, texts: Sequence[str], progress: Progress) -> Scores: ...


class Alone:
    """A panel of one."""

    def __init__(self, scorer: Scorer, preparation: Preparation) -> None:
        self._scorer, self._preparation = scorer, preparation

    def score(self, texts: Sequence[str], vote_settings: VoteSettings, progress: Progress) -> Scored:
        distinct: dict[str, int] = {}
        places = [distinct.setdefault(self._preparation.prepare(text), len(distinct)) for text in texts]
        report: Report = {"precision": self._scorer.precision}
        if not places:
            return Scored([np.empty((0, len(vote_settings.labels)), np.float32)], report)
        scores = self._scorer.score(list(distinct), progress)[
            :, list(map(self._scorer.labels.index, vote_settings.labels))
        ]
        dropped = dict(getattr(self._scorer, "counts", {}))
        return Scored([scores[places]], report | ({"counts": dropped} if dropped else {}))


def load_voters(
    folders: Sequence[Path],
    *,
    base: Pretrained | None,
    precision: Precision,
    llm: Llm | None,
    model_cache: ModelCache | None,
) -> Voters:
    card = MemberCard.read(folders[0])
    if card.kind == "encoder":
        from pctl.worker.models.encoder.scorer import Encoders

        return Encoders(folders, precision, model_cache)
    kind = import_module(f"pctl.worker.models.{card.kind}.scorer")
    return Alone(kind.load(folders[0], card, base=base, precision=precision, llm=llm), card.preparation)


_warm: dict[object, Voters] = {}


def open_voters(work: Work) -> Voters:
    """Those of a `score` task. The last ones stay loaded, so a folder must not change while this process lives."""
    folders, precision = work.numbered("member"), work.params["precision"]
    key = (*folders, work.base, precision, work.llm)
    if key not in _warm:
        release_member()
        _warm[key] = load_voters(
            folders, base=work.base, precision=precision, llm=work.llm, model_cache=work.model_cache
        )
    return _warm[key]


def release_member() -> None:
    """Free the warm members' memory for another model."""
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
