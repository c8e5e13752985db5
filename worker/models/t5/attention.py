"""T5's attention over tokens that lie end to end. It is the only part of the network that sees any padding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from pctl.worker.models.hardware import send

Numbers = NDArray[np.int64]

PADDING = -1
_ROUND_TO = 16
"""Keys. In whole CPU vectors, a row's sums are made in the same order, and so round alike, whatever its batch mates."""


def grid(rows: list[list[int]], *, of_keys: bool = False) -> Numbers:
    """Token numbers, a row to a line, filled up with PADDING."""
    width = max(map(len, rows))
    lines = np.full((len(rows), width + (-width % _ROUND_TO if of_keys else 0)), PADDING)
    for line, row in zip(lines, rows, strict=True):
        line[: len(row)] = row
    return lines


@dataclass(frozen=True)
class Layout:
    """Which tokens attend to which. One serves all the layers of a stack."""

    queries: torch.Tensor
    keys: torch.Tensor
    slots: torch.Tensor
    """For each query token, its place in the flattened grid."""
    bias: torch.Tensor

    @classmethod
    def of(cls, queries: Numbers, keys: Numbers, sees: NDArray[np.bool_], bias: torch.Tensor) -> "Layout":
        """`sees` is lines by queries by keys, and `bias` lines by heads by queries by keys. Both may broadcast."""
        real = np.flatnonzero(queries != PADDING)
        slots = real[queries.ravel()[real].argsort()]
        sees = sees | ~sees.any(-1, keepdims=True)  # A padding query that saw nothing could give NaN gradients.
        arrays = (queries.clip(0).ravel(), keys.clip(0).ravel(), slots, sees[:, None])
        of_queries, of_keys, of_slots, seen = (send(torch.from_numpy(array), bias.device) for array in arrays)
        return cls(of_queries, of_keys, of_slots, torch.where(seen, bias, -1e9))

    def attend(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, heads: int, dropout: Any) -> torch.Tensor:
        q, k, v = (
            states.index_select(0, tokens).view(len(self.bias), -1, heads, states.shape[1] // heads).transpose(1, 2)
            for states, tokens in ((q, self.queries), (k, self.keys), (v, self.keys))
        )
        rate = dropout.p if dropout.training else 0.0
        with torch.autocast(q.device.type, enabled=False):
            if rate and q.is_cpu:
                # The CPU's fused kernel has no dropout, and what torch falls back on draws its masks slowly.
                scores = (q.contiguous() @ k.contiguous().mT).add_(self.bias)
                context = dropout(scores.softmax(-1)).to(v.dtype) @ v.contiguous()
            else:
                context = functional.scaled_dot_product_attention(q, k, v, self.bias, rate, scale=1.0)
        flat: torch.Tensor = context.transpose(1, 2).reshape(len(self.queries), -1)
        return flat.index_select(0, self.slots)


def position_bias(stack: Any, distances: Numbers) -> torch.Tensor:
    """`distances` is lines by queries by keys: a key's position less the query's."""
    first = stack.block[0].layer[0].SelfAttention
    table = first.relative_attention_bias
    buckets = first._relative_position_bucket(
        send(torch.from_numpy(distances), table.weight.device),
        bidirectional=not first.is_decoder,
        num_buckets=first.relative_attention_num_buckets,
        max_distance=first.relative_attention_max_distance,
    )
    bias: torch.Tensor = table(buckets).permute(0, 3, 1, 2).contiguous()
    return bias
