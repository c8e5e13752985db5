"""What a member's folder says about itself, beside the standard transformers or peft files."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, JsonValue

from pctl.shared.params.common import Preparation
from pctl.shared.spec import Spec

CARD = "pctl.json"

Kind = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
"""Such as `encoder`. `pctl.scheduler.plans.members` lists the kinds."""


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
