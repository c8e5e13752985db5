"""Scoring with an encoder member, or with any multi-label transformers classifier that has a card."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from pctl.shared.errors import StepError
from pctl.shared.member import MemberCard, Precision
from pctl.shared.settings import Llm
from pctl.worker.encoder.forward import classify
from pctl.worker.encoder.kernels import tune_for_scoring
from pctl.worker.encoder.loading import load_tokenizer, trained_classifier
from pctl.worker.encoder.tokens import Row, Tokens
from pctl.worker.hardware import Hardware, is_out_of_memory
from pctl.worker.members import Scores
from pctl.worker.work import Pretrained, Progress

_BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}
"""A CPU is fastest while a batch's activations fit in its cache."""


def load(
    folder: Path, card: MemberCard, *, base: Pretrained | None, precision: Precision, llm: Llm | None
) -> "Encoder":
    return Encoder(Pretrained(location=str(folder)), card, Hardware.choose(precision))


class Encoder:
    def __init__(self, source: Pretrained, card: MemberCard, hardware: Hardware) -> None:
        self.labels, self.precision = card.labels, hardware.precision
        self._hardware = hardware
        self._batch_tokens = _BATCH_TOKENS[hardware.device.type]
        self._model = trained_classifier(source)
        config = self._model.config
        self._columns = _columns(card.labels, [config.id2label[number] for number in range(config.num_labels)])
        self._tokens = Tokens(load_tokenizer(source), self._model, card.max_tokens)
        if config.pad_token_id is None:
            # Decoders refuse a batch without one, even of rows that are equally long.
            config.pad_token_id = -1
        tune_for_scoring(self._model, hardware)

    def score(self, texts: Sequence[str], progress: Progress) -> Scores:
        by_text = list(self._tokens.windows(texts))
        rows = [row for windows in by_text for row in windows]
        order = np.argsort([-len(row) for row in rows], kind="stable")
        scores = self._within_memory([rows[number] for number in order], progress)[order.argsort()]
        if not np.isfinite(scores).all():
            raise StepError("The member gave NaN for a probability, so its weights are unusable. Train it again.")
        firsts = np.cumsum([0, *map(len, by_text[:-1])])
        highest: Scores = np.maximum.reduceat(scores, firsts)[:, self._columns]
        return highest

    def _within_memory(self, rows: list[Row], progress: Progress) -> Scores:
        while True:
            try:
                return self._probabilities(rows, progress)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self._batch_tokens <= len(rows[0]):
                    raise
                self._batch_tokens //= 2

    @torch.inference_mode()
    def _probabilities(self, rows: list[Row], progress: Progress) -> Scores:
        # Filled on the device and fetched once, so that a GPU never waits for the next batch.
        logits = torch.empty(len(rows), len(self.labels), device=self._hardware.device)
        tokens = np.cumsum([len(row) for row in rows])
        with self._hardware.autocast():
            for batch in _batches(rows, self._batch_tokens):
                logits[batch] = classify(self._model, rows[batch])
                # By the share of the tokens: the long rows go first, so a count of rows would overstate the time left.
                progress(int(len(rows) * tokens[batch.stop - 1] // tokens[-1]), len(rows))
        return logits.sigmoid().cpu().numpy()


def _batches(rows: list[Row], tokens: int) -> Iterator[slice]:
    start = held = 0
    for end, row in enumerate(rows):
        if held and held + len(row) > tokens:
            yield slice(start, end)
            start, held = end, 0
        held += len(row)
    yield slice(start, len(rows))


def _columns(labels: Sequence[str], outputs: list[str]) -> list[int]:
    """By name where the checkpoint has the card's names, else in the card's order."""
    if len(labels) != len(outputs):
        raise StepError(f"The member has {len(outputs)} outputs, but its card names {len(labels)} labels.")
    return [outputs.index(label) for label in labels] if set(labels) == set(outputs) else list(range(len(labels)))
