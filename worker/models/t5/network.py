"""T5's forward pass without padding, on the weights of a transformers model with peft's LoRA layers.

The residual stream and the layer norms are in fp32, and the matrix products in the base's precision.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from pctl.worker.models.hardware import send
from pctl.worker.models.t5.attention import PADDING, Layout, Numbers, grid, position_bias
from pctl.worker.models.t5.projection import project

START = -1
"""What a row's first decoder token comes after."""

_Remembered = dict[str, tuple[torch.Tensor, torch.Tensor]]
"""A decoder block's keys and values, of its `own` tokens and of the `encoder`'s."""


class Network(nn.Module):
    def __init__(self, t5: Any, soft_prompt: torch.Tensor | None = None, *, checkpointing: bool = False) -> None:
        super().__init__()
        self.t5: Any = t5
        self.soft_prompt = None if soft_prompt is None else nn.Parameter(soft_prompt.to(t5.device, torch.float32))
        self.soft_tokens = 0 if soft_prompt is None else len(soft_prompt)
        self.checkpointing = checkpointing
        self.dtype: torch.dtype = t5.shared.weight.dtype
        self.dropout = nn.Dropout(t5.config.dropout_rate)
        self.eval()

    def tensor(self, numbers: Sequence[int] | Numbers) -> torch.Tensor:
        return send(torch.as_tensor(numbers, dtype=torch.int64), self.t5.shared.weight.device)

    def encode(self, rows: Sequence[Sequence[int]]) -> tuple[torch.Tensor, Numbers]:
        """The encoder's output for all the rows end to end, soft prompt included, and the grid of their tokens."""
        soft = self.soft_tokens
        ends = accumulate((soft + len(row) for row in rows), initial=0)
        lines = [list(range(start, end)) for start, end in pairwise(ends)]
        queries, tokens = grid(lines), grid(lines, of_keys=True)
        hidden = self.t5.shared(self.tensor([token for row in rows for token in chain([0] * soft, row)])).float()
        if self.soft_prompt is not None:
            hidden = hidden.index_copy(0, self.tensor(tokens[:, :soft].ravel()), self.soft_prompt.repeat(len(rows), 1))
        positions = np.arange(tokens.shape[1])
        bias = position_bias(self.t5.encoder, positions[None, None] - positions[None, : queries.shape[1], None])
        layout = Layout.of(queries, tokens, tokens[:, None] != PADDING, bias)
        hidden = self.dropout(hidden)
        for block in self.t5.encoder.block:
            hidden = self.run(self._encoder_block, block, hidden, layout)
        return self.dropout(_norm(self.t5.encoder.final_layer_norm, hidden)).to(self.dtype), tokens

    def run(self, block: Callable[..., torch.Tensor], *arguments: Any) -> torch.Tensor:
        if not (self.checkpointing and self.training):
            return block(*arguments)
        hidden: torch.Tensor = checkpoint(block, *arguments, use_reentrant=False)
        return hidden

    def decoder_block(
        self,
        block: Any,
        hidden: torch.Tensor,
        encoded: torch.Tensor,
        layouts: tuple[Layout, Layout],
        remembered: _Remembered | None,
    ) -> torch.Tensor:
        own, cross, feed_forward = block.layer
        known = {} if remembered is None else remembered
        normed = _norm(own.layer_norm, hidden).to(self.dtype)
        keys, values = _keys_and_values(own.SelfAttention, normed)
        if "own" in known:
            keys, values = torch.cat([known["own"][0], keys]), torch.cat([known["own"][1], values])
        else:
            known["encoder"] = _keys_and_values(cross.EncDecAttention, encoded)
        known["own"] = keys, values
        hidden = hidden + self._attend(own.SelfAttention, normed, known["own"], layouts[0])
        normed = _norm(cross.layer_norm, hidden).to(self.dtype)
        hidden = hidden + self._attend(cross.EncDecAttention, normed, known["encoder"], layouts[1])
        return hidden + self._feed_forward(feed_forward, hidden)

    def _encoder_block(self, block: Any, hidden: torch.Tensor, layout: Layout) -> torch.Tensor:
        own, feed_forward = block.layer
        normed = _norm(own.layer_norm, hidden).to(self.dtype)
        hidden = hidden + self._attend(own.SelfAttention, normed, _keys_and_values(own.SelfAttention, normed), layout)
        return hidden + self._feed_forward(feed_forward, hidden)

    def _attend(
        self, attention: Any, normed: torch.Tensor, seen: tuple[torch.Tensor, torch.Tensor], layout: Layout
    ) -> torch.Tensor:
        context = layout.attend(project(attention.q, normed), *seen, attention.n_heads, self.dropout)
        result: torch.Tensor = self.dropout(project(attention.o, context))
        return result

    def _feed_forward(self, layer: Any, hidden: torch.Tensor) -> torch.Tensor:
        dense, normed = layer.DenseReluDense, _norm(layer.layer_norm, hidden).to(self.dtype)
        gated = self.t5.config.is_gated_act
        inner = project(dense.wi_0 if gated else dense.wi, normed)
        # transformers spells this activation out in eight operations.
        is_tanh_gelu = self.t5.config.dense_act_fn == "gelu_new"
        inner = functional.gelu(inner, approximate="tanh") if is_tanh_gelu else dense.act(inner)
        if gated:
            inner = inner * project(dense.wi_1, normed)
        result: torch.Tensor = self.dropout(project(dense.wo, self.dropout(inner).to(self.dtype)))
        return result


class Decoder:
    """The decoder's tokens for a batch of rows. A row's tokens form a tree, in which each sees those it comes after.

    Tokens are numbered as they are added, and pass through the network together at the next call of `logits`.
    """

    def __init__(self, network: Network, rows: Sequence[Sequence[int]]) -> None:
        self.rows = len(rows)
        self._network = network
        self._encoded, self._encoder_tokens = network.encode(rows)
        self._ids: list[int] = []
        self._owners: list[int] = []
        self._by_row: list[list[int]] = [[] for _ in rows]
        self._paths: list[tuple[int, ...]] = []
        """For each token, the places in its row of the tokens that it sees, itself last."""
        self._passed = 0
        # Training passes all its tokens at once, and remembering them would undo gradient checkpointing.
        self._remembered: list[_Remembered | None] = [
            None if network.training else {} for _ in network.t5.decoder.block
        ]

    def begin(self, row: int) -> int:
        return self.add(row, START, [self._network.t5.config.decoder_start_token_id])

    def add(self, row: int, after: int, ids: Sequence[int]) -> int:
        """Add tokens one after another, and return the number of the last."""
        for token in ids:
            self._paths.append((*(() if after == START else self._paths[after]), len(self._by_row[row])))
            after = len(self._ids)
            self._by_row[row].append(after)
            self._ids.append(token)
            self._owners.append(row)
        return after

    def logits(self, tokens: Sequence[int], columns: Sequence[int] | None = None) -> torch.Tensor:
        """fp32 logits at `tokens`, which are new since the last call, for `columns` or else the whole vocabulary."""
        network, t5 = self._network, self._network.t5
        layouts = self._layouts()
        hidden = network.dropout(t5.shared(network.tensor(self._ids[self._passed :])).float())
        for block, remembered in zip(t5.decoder.block, self._remembered, strict=True):
            hidden = network.run(network.decoder_block, block, hidden, self._encoded, layouts, remembered)
        hidden = hidden.index_select(0, network.tensor(np.array(tokens) - self._passed))
        self._passed = len(self._ids)
        hidden = network.dropout(_norm(t5.decoder.final_layer_norm, hidden))
        if t5.config.scale_decoder_outputs:
            hidden = hidden * t5.config.d_model**-0.5
        if columns is None:
            return project(t5.lm_head, hidden.to(network.dtype)).float()
        return functional.linear(hidden, t5.lm_head.weight[network.tensor(columns)].float())

    def _layouts(self) -> tuple[Layout, Layout]:
        """For self-attention and for cross-attention, over the rows that have new tokens."""
        rows = sorted(set(self._owners[self._passed :]))
        new = [[token for token in self._by_row[row] if token >= self._passed] for row in rows]
        queries = grid([[token - self._passed for token in line] for line in new])
        keys = grid([self._by_row[row] for row in rows], of_keys=True)
        sees = np.zeros((*queries.shape, keys.shape[1]), np.bool_)
        distances = np.zeros(sees.shape, np.int64)
        for line, tokens in enumerate(new):
            for place, token in enumerate(tokens):
                path = list(self._paths[token])
                sees[line, place, path] = True
                distances[line, place, path] = np.arange(1 - len(path), 1)
        bias = position_bias(self._network.t5.decoder, distances)
        encoded = self._encoder_tokens[rows]
        return (
            Layout.of(queries, keys, sees, bias),
            Layout.of(queries, encoded, encoded[:, None] != PADDING, bias.new_zeros(())),
        )


def _norm(layer: Any, hidden: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(hidden, hidden.shape[-1:], layer.weight.float(), layer.variance_epsilon)


def _keys_and_values(attention: Any, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return project(attention.k, states), project(attention.v, states)
