"""Scoring texts in this process, with no job: `pctl predict` and `pctl.load`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from pctl.scheduler.plans.members import MemberGroup, member_groups
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.thresholds import reported
from pctl.shared.params.common import Precision, Reads
from pctl.shared.records.files import Stored
from pctl.shared.records.model import Model
from pctl.shared.settings import Settings
from pctl.shared.stats.voting import screened, soft_vote
from pctl.shared.store import Store
from pctl.shared.tables.schemas import EMPTY, LLM_FAILED, OK
from pctl.worker.given_texts import texts_in
from pctl.worker.models.members import LoadOptions, Probabilities, Scorer, load_scorer
from pctl.worker.runtime.cache import Cache
from pctl.worker.work import no_progress


@dataclass(frozen=True)
class Prediction:
    """As a row of `pctl results`."""

    labels: list[str]
    scores: dict[str, float]
    status: str


class Predictor:
    """All the model's members, loaded."""

    def __init__(self, store: Store, settings: Settings, model: Model, precision: Precision = "auto") -> None:
        self.model = model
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
    ) -> list[Prediction]:
        """By default the model's own thresholds and back-off hold. A group among the labels has no score."""
        cleaned = texts_in(texts)
        statuses = screened(cleaned, [OK if text else EMPTY for text in cleaned], reads or self.model.reads)
        readable = [text for text, status in zip(cleaned, statuses, strict=True) if status == OK]
        rule, names = self.model.overridden(threshold, back_off), self.model.labels.names
        by_member: dict[int, Probabilities] = {}
        for scorer, group in zip(self._scorers, member_groups(rule, self._precision), strict=True):
            by_member |= zip(
                group.places, scorer.score(readable, group.params.vote, no_progress).by_member, strict=True
            )
        votes = reported(soft_vote(list(by_member.values()), [rule.members[place].weight for place in by_member]))
        given = self._hierarchy.names(votes, rule.node_thresholds)
        voted = zip(votes, given, strict=True)
        predictions = []
        for status in statuses:
            if status != OK:
                predictions.append(Prediction([], {}, status))
                continue
            scores, labels = next(voted)
            if np.isnan(scores).any():
                predictions.append(Prediction([], {}, LLM_FAILED))
            else:
                predictions.append(Prediction(labels, dict(zip(names, scores.tolist(), strict=True)), OK))
        return predictions


def _load(model: Model, group: MemberGroup, cache: Cache, settings: Settings) -> Scorer:
    members = [model.members[place] for place in group.places]
    base = cache.pretrained(members[0].base) if members[0].base else None
    options = LoadOptions(precision=group.params.precision, base=base, llm=settings.llm, model_cache=cache)
    return load_scorer([cache.fetch(cast(Stored, member.files)) for member in members], options)
