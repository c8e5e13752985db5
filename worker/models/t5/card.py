"""What a T5 member's card says beyond its labels."""

from pathlib import Path
from typing import Self

from pctl.shared.params.t5 import Lora, PromptTune
from pctl.shared.records.member import MemberCard
from pctl.shared.spec import Spec


class T5Card(Spec):
    lora: Lora
    prompt_tune: PromptTune = PromptTune(epochs=0)
    names: list[str]
    """One for each label. They are spelt out, so that a member does not depend on pctl's default names."""
    follows: list[list[float]]
    """At [a][b], how often label b came after label a in the targets that had both."""

    @classmethod
    def of(cls, card: MemberCard) -> Self:
        return cls.model_validate(card.settings)

    def write(self, folder: Path, labels: tuple[str, ...]) -> None:
        MemberCard(
            kind="t5",
            labels=labels,
            preparation=self.lora.preparation,
            max_tokens=self.lora.max_tokens,
            settings=self.model_dump(mode="json"),
        ).write(folder)
