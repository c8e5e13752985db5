"""Linear heads on the tokens that enter a member's last layer. They leave it a standard classifier.

The pooled head is a second loss for a member that reads its labels off the first token: it teaches the layers which
words matter, and is dropped after training. The span head learns which tokens are in a span, and stays with the member.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from pctl.shared.spans.words import Span, words
from pctl.worker.models.encoder.packed import can_pack
from pctl.worker.models.hardware import send
from pctl.worker.models.loading import Model
from pctl.worker.models.tokens import Row

SPAN_HEAD = "span_head.safetensors"


def can_have_token_head(model: Model) -> bool:
    return can_pack(model) and len(model.base_model.encoder.layer) > 1


class TokenHead(nn.Module):
    def __init__(self, model: Model, linear: nn.Linear) -> None:
        super().__init__()
        self.linear = linear
        self._seen: list[torch.Tensor] = []
        model.base_model.encoder.layer[-2].output.register_forward_hook(self._see)

    def _see(self, _module: nn.Module, _inputs: object, hidden: torch.Tensor) -> None:
        self._seen = [hidden]

    def forward(self) -> torch.Tensor:
        """Tokens by labels, for the batch that the model has just been given."""
        with torch.autocast(self.linear.weight.device.type, enabled=False):
            logits: torch.Tensor = self.linear(self._seen.pop())
        return logits


def pooled_head(model: Model, bias: torch.Tensor) -> TokenHead:
    linear = nn.Linear(model.config.hidden_size, len(bias))
    nn.init.normal_(linear.weight, std=0.01)
    linear.bias.data = bias
    return TokenHead(model, linear)


def new_span_head(model: Model) -> nn.Linear:
    """It starts with the same evidence for every token, so a label that it is never taught spans the whole text."""
    weight = torch.zeros(model.config.num_labels, model.config.hidden_size)
    return _linear({"weight": weight, "bias": torch.full([len(weight)], -3.0)})


def load_span_head(folder: Path) -> nn.Linear | None:
    return _linear(load_file(folder / SPAN_HEAD)) if (folder / SPAN_HEAD).is_file() else None


def save_span_head(head: nn.Linear, folder: Path) -> None:
    save_file(head.state_dict(), folder / SPAN_HEAD)


def _linear(weights: dict[str, torch.Tensor]) -> nn.Linear:
    labels, width = weights["weight"].shape
    linear = nn.Linear(width, labels, device="meta")
    linear.load_state_dict(weights, assign=True)
    return linear


class SpanTargets:
    """Which tokens of each training row lie in a span of each label."""

    def __init__(
        self,
        texts: Sequence[str],
        token_words: Sequence[Row],
        spans: Mapping[str, Sequence[Span]],
        labels: Sequence[str],
        targets: torch.Tensor,
        known: torch.Tensor,
    ) -> None:
        """A label that a row has, and whose span is not known, is not taught."""
        self._inside, self._weights = [], []
        for text, numbers, target, is_known in zip(texts, token_words, targets.numpy(), known.numpy(), strict=True):
            starts, ends = np.array(words(text)).reshape(-1, 2).T
            inside = np.zeros((len(starts) + 1, len(labels)), np.bool_)  # The last line is that of the special tokens.
            for label, start, end in spans.get(text, ()):
                inside[:-1, labels.index(label)] |= (starts < end) & (ends > start)
            inside &= target > 0
            self._inside.append(inside[numbers])
            self._weights.append(is_known * ((target == 0) | inside.any(axis=0)) / len(numbers))

    def constant_loss(self) -> float:
        """The least that `loss` can be over all the rows, for a head that gives every token the same evidence."""
        pairs = list(zip(self._inside, self._weights, strict=True))
        inside = torch.tensor(np.sum([each.sum(axis=0) * weight for each, weight in pairs], axis=0))
        total = torch.tensor(np.sum([len(each) * weight for each, weight in pairs], axis=0))
        shares = (inside / total.clamp(min=1e-9)).clamp(0, 1)
        return float((total * (torch.special.entr(shares) + torch.special.entr(1 - shares))).sum())

    def loss(self, logits: torch.Tensor, batch: Sequence[int]) -> torch.Tensor:
        """The sum over the rows and their labels of the mean over their tokens."""
        inside = np.concatenate([self._inside[row] for row in batch])
        weights = np.repeat([self._weights[row] for row in batch], [len(self._inside[row]) for row in batch], axis=0)
        wanted, weight = (send(torch.from_numpy(each).float(), logits.device) for each in (inside, weights))
        return binary_cross_entropy_with_logits(logits[: len(wanted)], wanted, weight, reduction="sum")
