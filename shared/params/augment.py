"""The settings of the stages that add training rows, and the parameters of the steps that ask an LLM."""

import tomllib
from pathlib import Path

from pydantic import Field

from pctl.shared.labels.label_set import LabelSet
from pctl.shared.params.common import Report
from pctl.shared.spec import Spec

_FEW_ROWS = 10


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
        """What one task pays for if nothing fails: a first turn, a second for each row, a third for each copy."""
        return 1 + rows * (1 + self.copies) if rows and self.copies else 0


class Paraphrase(ParaphraseRequests):
    rare_share: float = Field(default=0.16, gt=0, le=1)
    """A row is chosen if it has a label whose share of the rows is under this. 1 chooses every labelled row."""


class Prompts(Spec):
    """A table of prompts.toml."""

    max_tokens: int
    system: str


class ParaphrasePrompts(Prompts):
    task: str
    explain: str
    rewrite: str


class TranslatePrompts(Prompts):
    ask: str


class ZeroShotPrompts(Prompts):
    ask: str
    structured: bool = False
    """Whether `ask` asks for JSON. In the cards of releases 0.1 and 0.2 it asks for a name on each line."""


class _PromptsFile(Spec):
    paraphrase: ParaphrasePrompts
    translate: TranslatePrompts
    zero_shot: ZeroShotPrompts


class TranslateParams(Spec):
    llm: str
    """The model's name at the endpoint."""
    prompts: TranslatePrompts


class ZeroShotSettings(Spec):
    """What the card of a zero-shot member holds."""

    definitions: str
    llm: str
    prompts: ZeroShotPrompts


class ParaphraseParams(Spec):
    llm: str
    prompts: ParaphrasePrompts
    definitions: str
    settings: ParaphraseRequests


class LlmReport(Report):
    rows: int = 0
    """The rows that have a text. For paraphrases, these three count the copies."""
    asked: int = 0
    """The rows that needed the LLM."""
    failed: int = 0
    """The rows that got no usable reply. A task that has any is run again by the next submit or retry."""
    faults: dict[str, int] = {}
    """How often each reason for that came up."""

    @property
    def problem(self) -> str | None:
        """Why the work as a whole has failed: most of its rows did, or more than a few and most of those asked."""
        if 0 < self.rows < 2 * self.failed or (self.failed > _FEW_ROWS and self.asked < 2 * self.failed):
            return (
                f"The LLM gave no usable reply for {self.failed:,} of the {self.asked:,} rows that it was asked about "
                f"({', '.join(sorted(self.faults)).replace('_', ' ')}). Check the endpoint, its model and its filters."
            )
        return None


def paraphrase_params(settings: Paraphrase, labels: LabelSet, llm_name: str) -> ParaphraseParams:
    return ParaphraseParams(
        settings=settings, definitions=_definitions(labels), llm=llm_name, prompts=_prompts().paraphrase
    )


def translate_params(llm_name: str) -> TranslateParams:
    return TranslateParams(llm=llm_name, prompts=_prompts().translate)


def zero_shot_settings(labels: LabelSet, llm_name: str) -> ZeroShotSettings:
    return ZeroShotSettings(definitions=_definitions(labels), llm=llm_name, prompts=_prompts().zero_shot)


def _definitions(labels: LabelSet) -> str:
    return "\n".join(
        f"- {name}: {label.meaning}" if label.meaning else f"- {name}" for name, label in labels.labels.items()
    )


def _prompts() -> _PromptsFile:
    path = Path(__file__).with_name("prompts.toml")
    return _PromptsFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))
