"""One encoder member, read from its folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torch import nn

from pctl.shared.errors import StepError
from pctl.shared.records.member import MemberCard
from pctl.worker.models.encoder.token_heads import load_span_head
from pctl.worker.models.loading import Model, load_tokenizer, trained_classifier
from pctl.worker.models.tokens import Tokens
from pctl.worker.work import Pretrained


@dataclass(frozen=True, kw_only=True, eq=False)
class EncoderMember:
    folder: Path
    card: MemberCard
    model: Model
    tokens: Tokens
    span_head: nn.Linear | None
    columns: list[int]
    """The output of each of the card's labels."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        source, card = Pretrained(location=str(folder)), MemberCard.read(folder)
        model = trained_classifier(source, of_tokens=card.settings.get("pooling") == "tokens")
        config = model.eval().requires_grad_(False).config
        if config.pad_token_id is None:
            config.pad_token_id = -1  # Decoders refuse a batch without one, even of rows that are equally long.
        columns = _columns(card.labels, [config.id2label[number] for number in range(config.num_labels)])
        tokens = Tokens(load_tokenizer(source), model, card.max_tokens)
        return cls(
            folder=folder, card=card, model=model, tokens=tokens, columns=columns, span_head=load_span_head(folder)
        )


def _columns(labels: Sequence[str], outputs: list[str]) -> list[int]:
    """By name where the checkpoint has the card's names, else in the card's order."""
    if len(labels) != len(outputs):
        raise StepError(f"The member has {len(outputs)} outputs, but its card names {len(labels)} labels.")
    return [outputs.index(label) for label in labels] if set(labels) == set(outputs) else list(range(len(labels)))
