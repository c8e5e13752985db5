"""Scoring with encoder members, or with any multi-label transformers classifiers that have a card."""

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pctl.shared.errors import StepError
from pctl.shared.params.common import Precision
from pctl.shared.params.scoring import ScoreReport, VoteSettings
from pctl.shared.spans.decoding import word_spans
from pctl.worker.model_cache import ModelCache
from pctl.worker.models.encoder import int8
from pctl.worker.models.encoder.member import EncoderMember
from pctl.worker.models.encoder.shared_backbone import SharedBackbone
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.members import LoadOptions, Scored
from pctl.worker.models.precision import ComputePrecision, MemberProbabilities, Outcome, Texts, score_within_tolerance
from pctl.worker.work import Progress

_INT8_FROM = 256
"""Distinct texts. Fewer do not repay converting the members."""
_FRAME_CHARACTERS = 10
"""About what the special tokens around a text cost."""
_NARROW = 256
"""Below this hidden size, matrix products take too little of the time for their precision to matter."""
_ONE_AT_A_TIME = threading.Lock()
"""Scoring takes every core, and changes torch's count of threads, which is the whole process's."""


def load(folders: Sequence[Path], options: LoadOptions) -> "Encoders":
    return Encoders(folders, options.precision, options.model_cache)


class Encoders:
    def __init__(self, folders: Sequence[Path], precision: Precision, model_cache: ModelCache | None) -> None:
        self._precision, self._members = precision, list(map(EncoderMember.open, folders))
        self._backbones: list[SharedBackbone] = []
        for member in self._members:
            if not any(backbone.adopt(member) for backbone in self._backbones):
                self._backbones.append(SharedBackbone(member, model_cache))

    def score(self, texts: Sequence[str], vote: VoteSettings, progress: Progress) -> Scored:
        with _ONE_AT_A_TIME:
            return self._score_distinct(texts, vote, progress)

    def _score_distinct(self, texts: Sequence[str], vote: VoteSettings, progress: Progress) -> Scored:
        prepared = self._preparing()
        distinct: dict[tuple[str, ...], int] = {}
        readings = (tuple(backbone.prepare(text) for backbone in self._backbones) for text in texts)
        places = np.array([distinct.setdefault(reading, len(distinct)) for reading in readings], np.int64)
        evidence: dict[int, NDArray[np.float32]] | None = {} if vote.spans else None
        score = partial(self._score, list(distinct), vote.labels, progress, evidence)
        if self._precision == "auto":
            costs = np.array([len(reading[0]) + _FRAME_CHARACTERS for reading in distinct], np.int64)
            outcome = score_within_tolerance(score, Texts(np.bincount(places), costs), self._fast(len(distinct)), vote)
        else:
            precision = Hardware.choose(self._precision).precision
            outcome = Outcome(score(np.arange(len(distinct)), precision), precision, 0, 0.0)
        if not np.isfinite(outcome.by_member).all():
            raise StepError("A member gave NaN for a probability, so its weights are unusable. Train it again.")
        report = ScoreReport(
            rows=len(texts),
            precision=outcome.precision,
            seconds_preparing=round(self._preparing() - prepared, 3),
            rows_in_fp32=0 if outcome.precision == "fp32" else outcome.exact_rows,
            mean_error=round(outcome.mean_error, 6),
        )
        spans = None if evidence is None else word_spans([evidence[row] for row in range(len(distinct))]).take(places)
        return Scored(list(outcome.by_member[:, places]), report, spans)

    def _preparing(self) -> float:
        return sum(backbone.seconds_preparing for backbone in self._backbones)

    def _fast(self, rows: int) -> list[ComputePrecision]:
        """What may beat fp32 here, fastest first."""
        models = [member.model for member in self._members]
        if all(getattr(model.config, "hidden_size", _NARROW) < _NARROW for model in models):
            return []
        fast: list[ComputePrecision] = ["bf16"] if Hardware.choose("auto").precision == "bf16" else []
        return ["int8", *fast] if rows >= _INT8_FROM and any(map(int8.can_convert, models)) else fast

    def _score(
        self,
        readings: list[tuple[str, ...]],
        labels: Sequence[str],
        progress: Progress,
        evidence: dict[int, NDArray[np.float32]] | None,
        rows: NDArray[np.int64],
        precision: ComputePrecision,
    ) -> MemberProbabilities:
        """Any `evidence` gets the sum of the members', for each of the rows."""

        def tell(number: int, share: float) -> None:
            if 2 * len(rows) > len(readings):  # The checks before and after the main pass are short.
                progress(int(len(readings) * (number + share) / len(self._backbones)), len(readings))
            else:
                progress(phase="re-scoring in fp32" if precision == "fp32" else f"checking {precision}")

        by_member = np.empty((len(self._members), len(rows), len(labels)), np.float32)
        of_members = []
        for number, backbone in enumerate(self._backbones if len(rows) else ()):
            texts = [readings[row][number] for row in rows]
            outputs = backbone.score(
                texts, precision, partial(tell, number), progress, with_evidence=evidence is not None
            )
            for member, output in zip(backbone.members, outputs, strict=True):
                columns = list(map(member.card.labels.index, labels))
                by_member[self._members.index(member)] = output.probabilities[:, columns]
                of_members.append([each[:, columns] for each in output.evidence])
        if evidence is not None:
            evidence |= zip(
                rows.tolist(), (np.sum(each, axis=0) for each in zip(*of_members, strict=True)), strict=True
            )
        return by_member
