"""Scoring with encoder members, or with any multi-label transformers classifiers that have a card."""

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pctl.shared.errors import StepError
from pctl.shared.member import Precision
from pctl.shared.params.scoring import Stakes
from pctl.worker.encoder import int8
from pctl.worker.encoder.family import Family
from pctl.worker.encoder.member import Loaded
from pctl.worker.faithful import Arithmetic, Ballots, Outcome, Texts, score_faithfully
from pctl.worker.hardware import Hardware, keep_freed_memory
from pctl.worker.members import Scored
from pctl.worker.shelf import Shelf
from pctl.worker.work import Progress, Report

_INT8_FROM = 256
"""Distinct texts. Fewer do not repay converting the members."""
_FRAME_CHARACTERS = 10
"""About what the special tokens around a text cost."""
_NARROW = 256
"""Below this hidden size, matrix products take too little of the time for their precision to matter."""
_ONE_AT_A_TIME = threading.Lock()
"""Scoring takes every core, and changes torch's count of threads, which is the whole process's."""


class Encoders:
    def __init__(self, folders: Sequence[Path], precision: Precision, shelf: Shelf | None) -> None:
        keep_freed_memory()
        self._precision, self._members = precision, list(map(Loaded.open, folders))
        self._families: list[Family] = []
        for member in self._members:
            if not any(family.adopt(member) for family in self._families):
                self._families.append(Family(member, shelf))

    def score(self, texts: Sequence[str], stakes: Stakes, progress: Progress) -> Scored:
        with _ONE_AT_A_TIME:
            return self._vote(texts, stakes, progress)

    def _vote(self, texts: Sequence[str], stakes: Stakes, progress: Progress) -> Scored:
        prepared = self._preparing()
        distinct: dict[tuple[str, ...], int] = {}
        readings = (tuple(family.prepare(text) for family in self._families) for text in texts)
        places = np.array([distinct.setdefault(reading, len(distinct)) for reading in readings], np.int64)
        score = partial(self._score, list(distinct), stakes.labels, progress)
        if self._precision == "auto":
            costs = np.array([len(reading[0]) + _FRAME_CHARACTERS for reading in distinct], np.int64)
            outcome = score_faithfully(
                score, Texts(np.bincount(places), costs), self._fast(len(distinct), stakes), stakes
            )
        else:
            arithmetic = Hardware.choose(self._precision).precision
            outcome = Outcome(score(np.arange(len(distinct)), arithmetic), arithmetic, 0, 0.0)
        if not np.isfinite(outcome.ballots).all():
            raise StepError("A member gave NaN for a probability, so its weights are unusable. Train it again.")
        report: Report = {"precision": outcome.arithmetic, "seconds_preparing": round(self._preparing() - prepared, 3)}
        checks = {"rows_in_fp32": outcome.exact_rows, "mean_error": round(outcome.mean_error, 6)}
        checked = self._precision == "auto" and outcome.arithmetic != "fp32"
        return Scored(list(outcome.ballots[:, places]), report | (checks if checked else {}))

    def _preparing(self) -> float:
        return sum(family.seconds_preparing for family in self._families)

    def _fast(self, rows: int, stakes: Stakes) -> list[Arithmetic]:
        """What may beat fp32 here, fastest first."""
        models = [member.model for member in self._members]
        if all(getattr(model.config, "hidden_size", _NARROW) < _NARROW for model in models):
            return []
        fast: list[Arithmetic] = ["bf16"] if Hardware.choose("auto").precision == "bf16" else []
        return (
            ["int8", *fast] if rows >= _INT8_FROM and stakes.thresholds and any(map(int8.can_convert, models)) else fast
        )

    def _score(
        self,
        readings: list[tuple[str, ...]],
        labels: Sequence[str],
        progress: Progress,
        rows: NDArray[np.int64],
        arithmetic: Arithmetic,
    ) -> Ballots:
        def tell(number: int, share: float) -> None:
            if 2 * len(rows) > len(readings):  # The checks before and after the main pass are short.
                progress(int(len(readings) * (number + share) / len(self._families)), len(readings))

        ballots = np.empty((len(self._members), len(rows), len(labels)), np.float32)
        for number, family in enumerate(self._families if len(rows) else ()):
            found = family.score([readings[row][number] for row in rows], arithmetic, partial(tell, number))
            for member, scores in zip(family.members, found, strict=True):
                ballots[self._members.index(member)] = scores[:, list(map(member.card.labels.index, labels))]
        return ballots
