"""Scoring texts and pictures in this process, with no job: `pctl predict` and `pctl.load`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL.Image import Image

from pctl.scheduler.plans.members import MemberGroup, member_groups
from pctl.shared import machine
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.thresholds import reported
from pctl.shared.params.common import Precision, Reads
from pctl.shared.plain_text import clean_text
from pctl.shared.records.files import Stored
from pctl.shared.records.model import Model
from pctl.shared.records.schemas import DAMAGED, EMPTY, LLM_FAILED, OK
from pctl.shared.settings import Settings
from pctl.shared.spans.marking import mark
from pctl.shared.stats.voting import screened, soft_vote
from pctl.shared.store import Store
from pctl.shared.tables import limits
from pctl.worker.given_texts import Picture, texts_in
from pctl.worker.models.members import LoadOptions, Probabilities, Scorer, load_scorer
from pctl.worker.runtime.cache import Cache
from pctl.worker.work import no_progress
lazy from pctl.worker.ocr.reader import Reader


@dataclass(frozen=True)
class Prediction:
    """As a row of `pctl results`."""

    labels: list[str]
    scores: dict[str, float]
    status: str
    spans: list[dict[str, Any]] | None = None
    """If they were asked for: `label`, `start`, `end`, `text` and `score` of each."""
    ocr_text: str | None = None
    """The text in a picture, in which its spans count their offsets. None for a text or a damaged picture."""


class Predictor:
    """All the model's members, loaded."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        model: Model,
        precision: Precision = "auto",
        ocr_models: Path | None = None,
    ) -> None:
        self.model, self._ocr_models = model, ocr_models
        self._hierarchy = Hierarchy(model.labels)
        cache = Cache(store, settings)
        self._precision = precision
        self._scorers = [_load(model, group, cache, settings) for group in member_groups(model, precision)]
        cache.trim()

    def predict(
        self,
        texts: Iterable[Any],
        *,
        threshold: float | None = None,
        back_off: bool | None = None,
        reads: Reads | None = None,
        spans: bool = False,
    ) -> list[Prediction]:
        """A `Path` or a Pillow image among the texts is a picture to read. A string is always a text.

        By default the model's own thresholds and back-off hold. A group among the labels has no score.
        """
        items, rule = texts_in(texts), self.model.overridden(threshold, back_off)
        read = self._read({row: item for row, item in enumerate(items) if not isinstance(item, str)})
        as_given = [item if isinstance(item, str) else read[row] or "" for row, item in enumerate(items)]
        cleaned = list(map(clean_text, as_given))
        statuses = [OK if text else DAMAGED if read.get(row, "") is None else EMPTY for row, text in enumerate(cleaned)]
        statuses = screened(cleaned, statuses, reads or self.model.reads)
        rows = [row for row, status in enumerate(statuses) if status == OK]
        votes, word_spans = self._vote([cleaned[row] for row in rows], rule, spans=spans)
        given = self._hierarchy.given(votes, rule.node_thresholds)
        marked = mark([as_given[row] for row in rows], word_spans, votes, given, self._hierarchy) if spans else None
        predictions = [
            Prediction([], {}, LLM_FAILED if status == OK else status, [] if spans else None) for status in statuses
        ]
        for place in np.flatnonzero(~np.isnan(votes).any(axis=1)):
            labels = list(compress(self._hierarchy.nodes, given[place]))
            scores = dict(zip(rule.labels.names, votes[place].tolist(), strict=True))
            predictions[rows[place]] = Prediction(labels, scores, OK, marked[place] if marked else None)
        for row, text in read.items():
            predictions[row] = replace(predictions[row], ocr_text=text)
        return predictions

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._ocr_models, machine.cores())

    def _read(self, pictures: dict[int, Picture]) -> dict[int, str | None]:
        readings = self._reader.read_all(map(_content, pictures.values())) if pictures else ()
        return dict(zip(pictures, (reading.ocr_text for reading in readings), strict=True))

    def _vote(self, texts: list[str], model: Model, *, spans: bool) -> tuple[NDArray[np.float64], pa.ListArray | None]:
        by_member: dict[int, Probabilities] = {}
        word_spans = None
        for scorer, group in zip(self._scorers, member_groups(model, self._precision, spans=spans), strict=True):
            scored = scorer.score(texts, group.params.vote, no_progress)
            by_member |= zip(group.places, scored.by_member, strict=True)
            word_spans = scored.spans or word_spans
        weights = [model.members[place].weight for place in by_member]
        return reported(soft_vote(list(by_member.values()), weights)), word_spans


def _content(picture: Picture) -> bytes | Image:
    """A file that cannot be had is empty, which reads as damaged."""
    if isinstance(picture, Image):
        return picture
    with suppress(OSError):
        if picture.is_file() and picture.stat().st_size <= limits.PICTURE_BYTES:
            return picture.read_bytes()
    return b""


def _load(model: Model, group: MemberGroup, cache: Cache, settings: Settings) -> Scorer:
    members = [model.members[place] for place in group.places]
    base = cache.pretrained(members[0].base) if members[0].base else None
    options = LoadOptions(precision=group.params.precision, base=base, llm=settings.llm, model_cache=cache)
    return load_scorer([cache.fetch(cast(Stored, member.files)) for member in members], options)
