"""A second loss, for a member that reads its labels off the first token.

While it trains, the tokens that enter its last layer must give the labels too. That teaches the layers which words
matter, takes next to no time, and leaves a standard classifier.
"""

from collections.abc import Sequence

import torch
from torch import nn

from pctl.worker.models.encoder.forward import pool_tokens
from pctl.worker.models.encoder.packed import can_pack
from pctl.worker.models.loading import Model


def can_have_token_head(model: Model) -> bool:
    return can_pack(model) and len(model.base_model.encoder.layer) > 1


class TokenHead(nn.Module):
    def __init__(self, model: Model, bias: torch.Tensor) -> None:
        super().__init__()
        self.linear = nn.Linear(model.config.hidden_size, len(bias))
        nn.init.normal_(self.linear.weight, std=0.01)
        self.linear.bias.data = bias
        self._seen: list[torch.Tensor] = []
        model.base_model.encoder.layer[-2].output.register_forward_hook(self._see)

    def _see(self, _module: nn.Module, _inputs: object, hidden: torch.Tensor) -> None:
        self._seen = [hidden]

    def forward(self, lengths: Sequence[int]) -> torch.Tensor:
        """The logits for the batch that the model has just been given, whose rows have these lengths."""
        with torch.autocast(self.linear.weight.device.type, enabled=False):
            return pool_tokens(self.linear(self._seen.pop()), lengths)
