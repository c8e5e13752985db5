"""Training only an encoder's upper layers. What the lower ones make of a row is then the same in every epoch."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import nn

from pctl.worker.models.batches import Batches
from pctl.worker.models.encoder.forward import classify, classify_from
from pctl.worker.models.encoder.inference import tune_layers
from pctl.worker.models.encoder.packed import Batch, can_pack
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.kernels import sharing_weights
from pctl.worker.models.loading import Model
from pctl.worker.models.tokens import Row
from pctl.worker.work import Progress

_KEPT_BYTES = 2**31
"""Beyond this, the lower layers' outputs are computed again for each batch."""


def freeze(model: Model, depth: int) -> int:
    """The embeddings and the first `depth` layers stay as they are, and drop nothing out. Says how many layers.

    Where there is no stack of layers to divide, as in ALBERT, nothing is frozen.
    """
    count = getattr(model.config, "num_hidden_layers", 0)
    stacks = [each for each in model.base_model.modules() if isinstance(each, nn.ModuleList) and len(each) == count]
    if not (depth and stacks):
        return 0
    embeddings = getattr(model.base_model, "embeddings", None) or model.get_input_embeddings()
    # DeBERTa's relative positions feed every layer.
    encoder = model.base_model.encoder if can_pack(model) else nn.Module()
    for part in (embeddings, *stacks[0][:depth], *(each for each in encoder.children() if each is not stacks[0])):
        for module in part.requires_grad_(False).modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
    return depth


def classifier(
    model: Model, rows: Sequence[Row], depth: int, hardware: Hardware, progress: Progress
) -> Callable[[list[int]], torch.Tensor]:
    """From the numbers of some rows to their logits. Call it before the model is tuned for training."""
    if not (depth and can_pack(model)):
        return lambda numbers: classify(model, [rows[number] for number in numbers])
    lower = sharing_weights(model).eval()
    tune_layers(lower.base_model.encoder.layer[:depth], hardware, lay_out=True)

    @torch.no_grad()
    def states(some: Sequence[Row]) -> Sequence[torch.Tensor]:
        batch = Batch(some, hardware.device)
        with hardware.autocast():
            return batch.split(batch.lower(lower, depth))

    def tell(share: float) -> None:
        progress(round(share * len(rows)), len(rows), phase="running the frozen layers")

    fits = 4 * model.config.hidden_size * sum(map(len, rows)) <= _KEPT_BYTES
    # All at the start, so that a resumed run has the very same.
    kept = Batches(hardware.device).run(states, rows, tell) if fits else None
    return partial(_logits, model, rows, depth, states, kept)


def _logits(
    model: Model,
    rows: Sequence[Row],
    depth: int,
    states: Callable[[Sequence[Row]], Sequence[torch.Tensor]],
    kept: Sequence[torch.Tensor] | None,
    numbers: list[int],
) -> torch.Tensor:
    batch = Batch(some := [rows[number] for number in numbers], model.device)
    return classify_from(
        model, batch, depth, batch.join([kept[number] for number in numbers] if kept else states(some))
    )
