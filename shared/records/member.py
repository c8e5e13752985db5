"""What a member's folder says about itself, beside the standard transformers or peft files."""

from pathlib import Path
from typing import Literal, Self

from pydantic import JsonValue

from pctl.shared.records.spec import Spec

CARD = "pctl.json"

Kind = Literal["encoder", "t5", "llm"]
Precision = Literal["auto", "bf16", "fp32"]
Reads = Literal["english", "anything"]


class Preparation(Spec):
    """What is done to a text before it is tokenised, in training and in scoring alike."""

    lowercase: bool = False
    collapse_whitespace: bool = False

    def prepare(self, text: str) -> str:
        if self.lowercase:
            text = text.lower()
        return " ".join(text.split()) if self.collapse_whitespace else text


class MemberCard(Spec):
    kind: Kind
    labels: tuple[str, ...]
    preparation: Preparation = Preparation()
    max_tokens: int = 256
    """The length of a window. A longer text is scored in several."""
    settings: dict[str, JsonValue] = {}
    """What only this kind of member needs."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / CARD).read_bytes())

    def write(self, folder: Path) -> None:
        (folder / CARD).write_text(self.model_dump_json(indent=2), encoding="utf-8")
