"""BERT, RoBERTa and DeBERTa on rows laid end to end, through the model's own modules.

A random batch of memes, padded, holds 2.4 times its useful tokens. Here only attention sees any padding, and the last
layer works only on the tokens that the head will read.
"""

from collections.abc import Sequence

import numpy as np
import torch

from pctl.worker.models.encoder import deberta
from pctl.worker.models.encoder.attention import Bins
from pctl.worker.models.hardware import send
from pctl.worker.models.loading import Model
from pctl.worker.models.tokens import Row, first_position

_ROUND_TO = 16
"""Tokens. oneDNN compiles a kernel for each matrix shape, so shapes should repeat."""


def can_pack(model: Model) -> bool:
    if model.config.model_type in {"bert", "camembert", "roberta", "xlm-roberta"}:
        return not model.config.is_decoder
    return deberta.is_v3(model)


class Batch:
    """Its hidden states have a line for each token of each row in turn, and then a few fillers."""

    def __init__(self, rows: Sequence[Row], device: torch.device) -> None:
        self.lengths, self._device = [len(row) for row in rows], device
        self._fillers = -sum(self.lengths) % _ROUND_TO
        self._ids = np.concatenate([*rows, rows[0][:1].repeat(self._fillers)])
        lengths = np.array(self.lengths + [1] * self._fillers)
        self._starts = lengths.cumsum() - lengths
        self._positions = np.arange(len(self._ids)) - self._starts.repeat(lengths)
        self._bins = Bins(lengths, self._positions, device)

    def lower(self, model: Model, depth: int) -> torch.Tensor:
        """The hidden states after the embeddings and the first `depth` layers."""
        ids, positions = (self._send(each)[None] for each in (self._ids, self._positions + first_position(model)))
        hidden = model.base_model.embeddings(
            input_ids=ids, token_type_ids=torch.zeros_like(ids), position_ids=positions
        )
        return self._through(model, model.base_model.encoder.layer[:depth], hidden[0], None)

    def upper(self, model: Model, depth: int, hidden: torch.Tensor, places: Sequence[Row]) -> torch.Tensor:
        """From what `lower` gave, the last hidden states at each row's `places`, one after another."""
        wanted = np.concatenate([start + place for start, place in zip(self._starts, places, strict=False)])
        return self._through(model, model.base_model.encoder.layer[depth:], hidden, self._send(wanted))

    def below_last(self, model: Model, depth: int, hidden: torch.Tensor) -> torch.Tensor:
        """From what `lower` gave, the hidden states that enter the last layer."""
        return self._through(model, model.base_model.encoder.layer[depth:-1], hidden, None)

    def split(self, hidden: torch.Tensor) -> Sequence[torch.Tensor]:
        return torch.split(hidden[: sum(self.lengths)], self.lengths)

    def join(self, by_row: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.cat([*by_row, by_row[0][:1].expand(self._fillers, -1)])

    def _through(self, model: Model, layers: Model, hidden: torch.Tensor, wanted: torch.Tensor | None) -> torch.Tensor:
        relative = deberta.Positions(model, self._bins.width) if deberta.is_v3(model) else None
        for layer in layers:
            context = self._bins.attend(layer.attention.self, hidden, relative)
            if wanted is not None and layer is layers[-1]:
                context, hidden = context.index_select(0, wanted), hidden.index_select(0, wanted)
            hidden = layer.attention.output(context, hidden)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        return hidden

    def _send(self, numbers: Row) -> torch.Tensor:
        return send(torch.from_numpy(numbers), self._device)
