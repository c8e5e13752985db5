"""A model's outputs for rows of any lengths: packed where the architecture allows it, else in groups by length."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from pctl.worker.models.encoder.packed import Batch, can_pack
from pctl.worker.models.hardware import send
from pctl.worker.models.kernels import sharing_weights
from pctl.worker.models.loading import Model, labels_tokens
from pctl.worker.models.tokens import Row

_IGNORE_PADDING = {"albert", "deberta", "deberta-v2", "distilbert", "electra", "modernbert", "mpnet"}
"""In others, padding can reach a row through a convolution or by being its last token, so they are given none."""

_HEAD_READS_FIRST = {"distilbert", "electra", "mpnet"}
"""Their sequence classifiers read nothing but the first token's last hidden state."""
_CALL_COST = {"cpu": 128, "cuda": 4096}
"""About how many tokens of padding cost as much as one more call of the model."""


def classify(model: Model, rows: Sequence[Row]) -> torch.Tensor:
    """fp32 logits, rows by labels."""
    if can_pack(model):
        batch = Batch(rows, model.device)
        return classify_from(model, batch, 0, batch.lower(model, 0))
    return classify_plainly(model, rows)


def classify_plainly(model: Model, rows: Sequence[Row]) -> torch.Tensor:
    """By the forward pass of transformers itself."""
    groups, found = list(_groups(model, rows)), []
    for group in groups:
        inputs = _padded(model, [rows[row] for row in group])
        logits = model(**inputs).logits.float()
        found.append(_pooled(logits, inputs["attention_mask"]) if labels_tokens(model) else logits)
    return torch.cat(found)[send(torch.from_numpy(np.concatenate(groups).argsort()), model.device)]


def token_logits_plainly(model: Model, rows: Sequence[Row]) -> list[torch.Tensor]:
    """Each row's tokens by labels, for a model that cannot be packed. They are 0 if its head cannot read a token."""
    if not labels_tokens(model) and model.config.model_type not in _HEAD_READS_FIRST:
        return [torch.zeros(len(row), model.config.num_labels, device=model.device) for row in rows]

    def each_token_first(_encoder: Model, _inputs: Any, output: Any) -> None:
        if not labels_tokens(model):
            output.last_hidden_state = output.last_hidden_state.flatten(0, 1)[:, None]

    by_row: dict[int, torch.Tensor] = {}
    # The hook goes on a copy, because other threads are running the model.
    (model := sharing_weights(model)).base_model.register_forward_hook(each_token_first)
    for group in _groups(model, rows):
        inputs = _padded(model, [rows[row] for row in group])
        logits = model(**inputs).logits.float().view(*inputs["input_ids"].shape, -1)
        by_row.update((row, each[: len(rows[row])]) for row, each in zip(group, logits, strict=True))
    return [by_row[row] for row in range(len(rows))]


def classify_from(model: Model, batch: Batch, depth: int, hidden: torch.Tensor) -> torch.Tensor:
    """As `classify`, from the hidden states after the first `depth` layers."""
    every = labels_tokens(model)
    hidden = batch.upper(model, depth, hidden, [np.arange(length if every else 1) for length in batch.lengths])
    logits = head_logits(model, hidden)
    return pool_tokens(logits, batch.lengths) if every else logits


def head_logits(model: Model, hidden: torch.Tensor) -> torch.Tensor:
    """What a packed model's output layers make of each line of its last hidden states."""
    with torch.autocast(model.device.type, enabled=False):
        if labels_tokens(model):
            logits = model.classifier(model.dropout(hidden))
        else:
            pooler = getattr(model, "pooler", None) or getattr(model.base_model, "pooler", None)
            logits = model.classifier(model.dropout(pooler(hidden[:, None])) if pooler else hidden[:, None])
    return cast(torch.Tensor, logits)


def pool_tokens(logits: torch.Tensor, lengths: Sequence[int]) -> torch.Tensor:
    """From the logits of tokens that lie end to end, to those of their rows."""
    sizes, offsets = torch.tensor(lengths), torch.arange(max(lengths))
    mask = offsets < sizes[:, None]
    places = ((sizes.cumsum(0) - sizes)[:, None] + offsets) * mask
    return _pooled(logits[send(places, logits.device)], send(mask, logits.device))


def _pooled(logits: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """A row's odds of a label are the sum of its tokens' odds, so one word can carry it."""
    return logits.masked_fill(mask[..., None] == 0, -torch.inf).logsumexp(1)


def predict_masked(model: Model, rows: Sequence[Row], places: Sequence[Row]) -> torch.Tensor:
    """A masked language model's fp32 logits at each row's `places`. No other token is projected onto the vocabulary."""
    if can_pack(model):
        batch = Batch(rows, model.device)
        return _words(model, batch.upper(model, 0, batch.lower(model, 0), places)).float()
    by_row: dict[int, torch.Tensor] = {}
    for group in _groups(model, rows):
        logits = _predict_masked_padded(model, [rows[row] for row in group], [places[row] for row in group])
        by_row.update(zip(group, logits.split([len(places[row]) for row in group]), strict=True))
    return torch.cat([by_row[row] for row in range(len(rows))]).float()


def _words(model: Model, hidden: torch.Tensor) -> torch.Tensor:
    if hasattr(model, "lm_predictions"):
        return cast(torch.Tensor, model.lm_predictions(hidden, model.get_input_embeddings()))
    return cast(torch.Tensor, (model.cls if hasattr(model, "cls") else model.lm_head)(hidden))


def _predict_masked_padded(model: Model, rows: Sequence[Row], places: Sequence[Row]) -> torch.Tensor:
    width = max(map(len, rows))
    wanted = torch.from_numpy(np.concatenate([number * width + place for number, place in enumerate(places)]))

    def narrow(_encoder: Model, _inputs: Any, output: Any) -> None:
        output.last_hidden_state = output.last_hidden_state.flatten(0, 1)[send(wanted, model.device)][None]

    with model.base_model.register_forward_hook(narrow):
        logits: torch.Tensor = model(**_padded(model, rows)).logits[0]
    return logits


def _groups(model: Model, rows: Sequence[Row]) -> Iterator[list[int]]:
    """Row numbers, longest first. A group ends where a new one saves more padding than it costs."""
    cost = _CALL_COST[model.device.type] if model.config.model_type in _IGNORE_PADDING else 0
    order = sorted(range(len(rows)), key=lambda row: -len(rows[row]))
    start = 0
    for end, row in enumerate(order):
        if (len(rows[order[start]]) - len(rows[row])) * (len(rows) - end) > cost:
            yield order[start:end]
            start = end
    yield order[start:]


def _padded(model: Model, rows: Sequence[Row]) -> dict[str, Any]:
    tensors = [torch.from_numpy(row) for row in rows]
    ids = pad_sequence(tensors, batch_first=True, padding_value=model.config.pad_token_id or 0)
    mask = pad_sequence([torch.ones_like(tensor) for tensor in tensors], batch_first=True)
    return {"input_ids": send(ids, model.device), "attention_mask": send(mask, model.device), "return_dict": True}
