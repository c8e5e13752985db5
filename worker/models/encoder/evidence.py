"""How much each word speaks for each label."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from pctl.worker.models.encoder.forward import classify_from, head_logits, pool_tokens, token_logits_plainly
from pctl.worker.models.encoder.packed import Batch
from pctl.worker.models.loading import Model, labels_tokens
from pctl.worker.models.tokens import Row

_TEMPERATURE = 1.0
"""For a member without a span head, whose output layer is asked about each token in its place."""


def classify_with_evidence(
    model: Model, span_head: nn.Linear | None, batch: Batch, depth: int, hidden: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """What `classify_from` gives, and the logarithm of each token's evidence for each label."""
    if span_head:
        hidden = batch.below_last(model, depth, hidden)
        with torch.autocast(model.device.type, enabled=False):
            evidence = functional.logsigmoid(span_head(hidden))
        return classify_from(model, batch, len(model.base_model.encoder.layer) - 1, hidden), evidence
    logits = head_logits(model, batch.upper(model, depth, hidden, [np.arange(length) for length in batch.lengths]))
    if labels_tokens(model):
        return pool_tokens(logits, batch.lengths), logits / _TEMPERATURE
    return torch.stack([row[0] for row in batch.split(logits)]), logits / _TEMPERATURE


def plain_evidence(model: Model, rows: Sequence[Row]) -> torch.Tensor:
    """The same for a model that cannot be packed."""
    return torch.cat(token_logits_plainly(model, rows)) / _TEMPERATURE


def word_evidence(text: str, token_words: Sequence[Row], tokens: NDArray[np.float32]) -> NDArray[np.float32]:
    """From the tokens of a text's windows to its words. Each has its best token's, as a share of the best word's."""
    best = np.full((len(text.split()) + 1, tokens.shape[1]), -1e4, np.float32)
    np.maximum.at(best, np.concatenate(token_words), tokens)  # The special tokens go to the last line.
    return np.exp(best[:-1] - best[:-1].max(axis=0))
