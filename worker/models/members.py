"""The protocol that every kind of member meets.

A kind's code lies in `pctl.worker.models.<kind>`. Its module `scorer` has `load(folders, options)`, which gives a
`Scorer`. Only that package imports the kind's model library.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pctl.shared.params.common import Precision
from pctl.shared.params.scoring import ScoreReport, VoteSettings
from pctl.shared.records.member import MemberCard
from pctl.shared.settings import Llm
from pctl.worker.model_cache import ModelCache
from pctl.worker.work import Pretrained, Progress

Probabilities = NDArray[np.float32]
"""Rows by labels. A row that could not be scored is NaN."""


class Scored(NamedTuple):
    by_member: list[Probabilities]
    """With the labels in the order of the vote's."""
    report: ScoreReport
    spans: pa.ListArray | None = None
    """The WORD_SPANS of each text, if the vote wants them and this kind of member has evidence for single words."""


class Scorer(Protocol):
    """A group of members, loaded. It takes raw texts, prepares them as in training, and scores a repeat once."""

    def score(self, texts: Sequence[str], vote: VoteSettings, progress: Progress) -> Scored: ...


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    precision: Precision
    base: Pretrained | None = None
    llm: Llm | None = None
    model_cache: ModelCache | None = None


def load_scorer(folders: Sequence[Path], options: LoadOptions) -> Scorer:
    """The members in `folders` are of one kind."""
    kind = MemberCard.read(folders[0]).kind
    scorer: Scorer = import_module(f"pctl.worker.models.{kind}.scorer").load(folders, options)
    return scorer


class SingleScorer(ABC):
    """The part of a `Scorer` that is the same for every kind whose members score one at a time."""

    def __init__(self, card: MemberCard, precision: str) -> None:
        self.card, self._precision = card, precision
        self.counts = Counter[str]()
        """What `probabilities` counted in its latest call, for the report."""

    @abstractmethod
    def probabilities(self, texts: Sequence[str], progress: Progress) -> Probabilities:
        """Of the card's labels, for at least one text. The texts are prepared and distinct."""

    def score(self, texts: Sequence[str], vote: VoteSettings, progress: Progress) -> Scored:
        distinct: dict[str, int] = {}
        places = [distinct.setdefault(self.card.preparation.prepare(text), len(distinct)) for text in texts]
        columns = list(map(self.card.labels.index, vote.labels))
        self.counts.clear()
        found = self.probabilities(list(distinct), progress) if texts else np.empty((0, len(columns)), np.float32)
        report = ScoreReport(rows=len(texts), precision=self._precision, counts=self.counts)
        return Scored([found[places][:, columns]], report)
