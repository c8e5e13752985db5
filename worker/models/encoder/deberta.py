"""DeBERTa-v3's relative positions. transformers multiplies each token with all 512, of which a short row needs few."""

import torch

from pctl.worker.models.loading import Model


def is_v3(model: Model) -> bool:
    """The v2 checkpoints have the same model type, and a convolution that would reach from one row into the next."""
    if model.config.model_type != "deberta-v2":
        return False
    encoder = model.base_model.encoder
    attention = encoder.layer[0].attention.self
    both = sorted(attention.pos_att_type) == ["c2p", "p2c"]
    return bool(encoder.relative_attention and encoder.conv is None and attention.share_att_key and both)


class Positions:
    """Those that occur among `width` neighbouring tokens."""

    def __init__(self, model: Model, width: int) -> None:
        encoder = model.base_model.encoder
        table = encoder.get_rel_embedding()
        middle = len(table) // 2
        first = max(0, middle - width + 1)
        self._table = table[first : middle + width]
        distances = encoder.get_rel_pos(table.new_empty(width, 0))[0]
        self._places = (distances + middle).clamp(0, len(table) - 1) - first

    def scores(self, attention: Model, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
        """What content gives to position and position to content, unscaled: bins by heads by queries by keys."""
        table = attention.pos_dropout(self._table)
        as_key, as_query = (
            project(table).view(len(table), attention.num_attention_heads, -1).to(query.dtype)
            for project in (attention.key_proj, attention.query_proj)
        )
        places = self._places.expand(*query.shape[:2], -1, -1)
        to_position = torch.einsum("bhtd,phd->bhtp", query, as_key).gather(-1, places)
        return to_position + torch.einsum("bhtd,phd->bhtp", key, as_query).gather(-1, places.mT).mT
