"""Self-attention over rows that lie end to end."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from pctl.worker.models.encoder.deberta import Positions
from pctl.worker.models.hardware import send
from pctl.worker.models.loading import Model


def projections(attention: Model) -> Sequence[torch.nn.Linear]:
    """Of the query, the key and the value."""
    suffix = "" if hasattr(attention, "query") else "_proj"
    return [getattr(attention, name + suffix) for name in ("query", "key", "value")]


class Bins:
    """Rows share bins as long as the longest of them, and a mask keeps them apart."""

    def __init__(self, lengths: NDArray[np.int64], positions: NDArray[np.int64], device: torch.device) -> None:
        self.width = int(lengths.max())
        slots = _first_slots(lengths.tolist()).repeat(lengths) + positions
        size = (slots.max() // self.width + 1) * self.width
        tokens, owners = np.zeros(size, np.int64), np.full(size, -1)
        tokens[slots] = np.arange(len(slots))
        owners[slots] = np.arange(len(lengths)).repeat(lengths)
        self._slots, self._tokens = send(torch.from_numpy(slots), device), send(torch.from_numpy(tokens), device)
        # Empty slots attend to each other, so that no softmax is over nothing.
        owner = send(torch.from_numpy(owners), device).view(-1, 1, self.width, 1)
        self._mask = torch.where(owner == owner.mT, 0.0, -torch.inf)

    def attend(self, attention: Model, hidden: torch.Tensor, relative: Positions | None) -> torch.Tensor:
        shape = (-1, self.width, attention.num_attention_heads, attention.attention_head_size)
        query, key, value = (
            each.index_select(0, self._tokens).view(shape).transpose(1, 2) for each in _projected(attention, hidden)
        )
        mask, scale = self._mask, shape[-1] ** -0.5
        if relative:
            scale *= 3**-0.5  # A score has three terms.
            mask = torch.add(mask, relative.scores(attention, query, key), alpha=scale)
        # The CPU's fused kernel has no dropout, and on short rows in bf16 it takes twice as long as this.
        if hidden.is_cpu and (attention.training or (query.dtype == torch.bfloat16 and self.width <= 128)):
            context = attention.dropout(torch.add(mask, query @ key.mT, alpha=scale).softmax(-1)) @ value
        else:
            dropout = attention.dropout.p if attention.training else 0.0
            context = functional.scaled_dot_product_attention(query, key, value, mask, dropout, scale=scale)
        binned: torch.Tensor = context.transpose(1, 2).reshape(len(self._tokens), -1)
        return binned.index_select(0, self._slots)


def _projected(attention: Model, hidden: torch.Tensor) -> Sequence[torch.Tensor]:
    if hasattr(attention, "all_three"):
        three: Sequence[torch.Tensor] = attention.all_three(hidden).chunk(3, -1)
        return three
    if torch.is_autocast_enabled(hidden.device.type):
        hidden = hidden.bfloat16()  # Once, not once for each of the three products.
    return [project(hidden) for project in projections(attention)]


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
