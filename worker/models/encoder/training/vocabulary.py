"""Training only the embedding rows of tokens that occur.

The other rows get no gradient, so all that AdamW does to them is decay, which has a closed form. They are a third of
RoBERTa-base's weights, and two thirds of XLM-R's.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from pctl.shared.params.training import Training
from pctl.worker.models.loading import Model
from pctl.worker.models.tokens import Row
from pctl.worker.models.training import learning_rates


@contextmanager
def only_used_embeddings(model: Model, rows: Sequence[Row], settings: Training) -> Iterator[None]:
    """Around one whole training run on `rows`. The weights end as if the full table had been trained."""
    table = model.get_input_embeddings()
    full, padding = table.weight, table.padding_idx
    used = torch.from_numpy(np.unique(np.concatenate(list(rows)))).to(full.device)
    # Padding, which is masked, reads row 0.
    renumbered = torch.zeros(len(full), dtype=torch.int64, device=full.device)
    renumbered[used] = torch.arange(len(used), device=full.device)
    table.weight, table.padding_idx = torch.nn.Parameter(full.detach()[used]), None
    with table.register_forward_pre_hook(lambda _table, inputs: renumbered[inputs[0]]):
        yield
    with torch.no_grad():
        full *= math.prod(1 - rate * settings.weight_decay for rate in learning_rates(settings, len(rows)))
        full[used] = table.weight
    table.weight, table.padding_idx = full, padding
