"""BERT and RoBERTa on rows laid end to end, through the model's own modules.

A random batch of memes, padded, holds 2.4 times its useful tokens. Here only attention sees any padding, and the last
layer works only on the tokens that the head will read.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from pctl.worker.encoder.loading import Model
from pctl.worker.encoder.tokens import Row, first_position
from pctl.worker.hardware import send

_ROUND_TO = 16
"""Tokens. oneDNN compiles a kernel for each matrix shape, so shapes should repeat."""


def can_pack(model: Model) -> bool:
    return model.config.model_type in {"bert", "camembert", "roberta", "xlm-roberta"} and not model.config.is_decoder


def encode(model: Model, rows: Sequence[Row], places: Sequence[Row]) -> torch.Tensor:
    """The last hidden states at each row's `places`, one after another."""
    fillers = [rows[0][:1]] * (-sum(map(len, rows)) % _ROUND_TO)
    lengths = np.array([len(row) for row in (*rows, *fillers)])
    starts = lengths.cumsum() - lengths
    positions = np.arange(lengths.sum()) - starts.repeat(lengths)
    wanted = np.concatenate([start + place for start, place in zip(starts, places, strict=False)])
    bins = _Bins(lengths, positions, model.device)
    ids = send(torch.from_numpy(np.concatenate([*rows, *fillers])), model.device)[None]
    hidden: torch.Tensor = model.base_model.embeddings(
        input_ids=ids,
        token_type_ids=torch.zeros_like(ids),
        position_ids=send(torch.from_numpy(positions + first_position(model)), model.device)[None],
    )[0]
    layers = model.base_model.encoder.layer
    for layer in layers:
        context = bins.attend(layer.attention.self, hidden)
        if layer is layers[-1]:
            kept = send(torch.from_numpy(wanted), model.device)
            context, hidden = context.index_select(0, kept), hidden.index_select(0, kept)
        hidden = layer.attention.output(context, hidden)
        hidden = layer.output(layer.intermediate(hidden), hidden)
    return hidden


class _Bins:
    """For attention, rows share bins as long as the longest of them, and a mask keeps them apart."""

    def __init__(self, lengths: NDArray[np.int64], positions: NDArray[np.int64], device: torch.device) -> None:
        self.width = int(lengths.max())
        slots = _first_slots(lengths.tolist()).repeat(lengths) + positions
        size = (slots.max() // self.width + 1) * self.width
        tokens, owners = np.zeros(size, np.int64), np.full(size, -1)
        tokens[slots] = np.arange(len(slots))
        owners[slots] = np.arange(len(lengths)).repeat(lengths)
        self.slots, self.tokens = send(torch.from_numpy(slots), device), send(torch.from_numpy(tokens), device)
        # Empty slots attend to each other, so that no softmax is over nothing.
        owner = send(torch.from_numpy(owners), device).view(-1, 1, self.width, 1)
        self.mask = torch.where(owner == owner.mT, 0.0, -torch.inf)

    def attend(self, attention: Model, hidden: torch.Tensor) -> torch.Tensor:
        if torch.is_autocast_enabled(hidden.device.type):
            hidden = hidden.bfloat16()  # Once, not once for each of the three products.
        shape = (-1, self.width, attention.num_attention_heads, attention.attention_head_size)
        query, key, value = (
            project(hidden).index_select(0, self.tokens).view(shape).transpose(1, 2)
            for project in (attention.query, attention.key, attention.value)
        )
        # The CPU's fused kernel has no dropout, and on short rows in bf16 it takes twice as long as this.
        if hidden.is_cpu and (attention.training or (hidden.dtype == torch.bfloat16 and self.width <= 128)):
            scores = torch.add(self.mask, query @ key.mT, alpha=shape[-1] ** -0.5)
            context = attention.dropout(scores.softmax(-1)) @ value
        else:
            dropout = attention.dropout.p if attention.training else 0.0
            context = functional.scaled_dot_product_attention(query, key, value, self.mask, dropout)
        binned: torch.Tensor = context.transpose(1, 2).reshape(len(self.tokens), -1)
        return binned.index_select(0, self.slots)


def _first_slots(lengths: list[int]) -> NDArray[np.int64]:
    """Where each row starts. The longest row that is left opens a bin, and the shortest ones fill it."""
    width = max(lengths)
    left = deque(sorted(range(len(lengths)), key=lengths.__getitem__))
    slots = np.empty(len(lengths), np.int64)
    end = 0
    while left:
        row, slot, end = left.pop(), end, end + width
        slots[row] = slot
        while left and slot + lengths[row] + lengths[left[0]] <= end:
            slot += lengths[row]
            row = left.popleft()
            slots[row] = slot
    return slots
