"""The settings of the stages that add training rows, and the parameters of the steps that ask an LLM."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field

from pctl.shared.labels.label_set import LabelSet
from pctl.shared.spec import Spec


class Synonyms(Spec):
    copies: int = Field(default=0, ge=0, le=100)
    """New rows for each chosen row, at most. 0 turns the stage off."""
    rare_share: float = Field(default=1000 / 7500, gt=0, le=1)
    """A row is chosen if it has a label whose share of the rows is under this. 1 chooses every labelled row."""
    word_share: float = Field(default=0.15, gt=0, le=1)
    """The share of a row's words to replace: at least one, and no more than have a synonym."""
    seed: int = 42


class SynonymsParams(Spec):
    settings: Synonyms


class ParaphraseRequests(Spec):
    """The settings that shape the step's result, once its rows are chosen."""

    copies: int = Field(default=0, ge=0, le=100)
    """New rows for each chosen row, at most. 0 turns the stage off."""
    temperature: float = Field(default=1.0, ge=0, le=2)
    """Of the last turn. Near 0 a row's copies come out alike, and only the first is kept."""
    seed: int = 42

    def calls(self, rows: int) -> int:
        """The most replies that one task pays for: one first turn, a second for each row, a third for each copy."""
        return 1 + rows * (1 + self.copies) if rows and self.copies else 0


class Paraphrase(ParaphraseRequests):
    rare_share: float = Field(default=0.16, gt=0, le=1)
    """A row is chosen if it has a label whose share of the rows is under this. 1 chooses every labelled row."""


class LlmParams(Spec):
    llm: str
    """The model's name at the endpoint."""
    prompts: dict[str, Any]


class ZeroShotSettings(Spec):
    """What the card of a zero-shot member holds."""

    definitions: str
    llm: str
    prompts: dict[str, Any]


class ParaphraseParams(LlmParams):
    definitions: str
    settings: ParaphraseRequests


def paraphrase_params(settings: Paraphrase, labels: LabelSet, llm_name: str) -> ParaphraseParams:
    return ParaphraseParams(
        settings=settings, definitions=_definitions(labels), llm=llm_name, prompts=_prompts("paraphrase")
    )


def translate_params(llm_name: str) -> LlmParams:
    return LlmParams(llm=llm_name, prompts=_prompts("translate"))


def zero_shot_settings(labels: LabelSet, llm_name: str) -> ZeroShotSettings:
    return ZeroShotSettings(definitions=_definitions(labels), llm=llm_name, prompts=_prompts("zero_shot"))


def _definitions(labels: LabelSet) -> str:
    return "\n".join(
        f"- {name}: {label.meaning}" if label.meaning else f"- {name}" for name, label in labels.labels.items()
    )


def _prompts(step: str) -> dict[str, Any]:
    path = Path(__file__).with_name("prompts.toml")
    return dict(tomllib.loads(path.read_text(encoding="utf-8"))[step])
