"""The settings of the stages that add training rows, and the parameters of the steps that ask an LLM."""

import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import Field

from pctl.shared.labels.label_set import LabelSet
from pctl.shared.records.member import MemberCard
from pctl.shared.records.spec import Spec


class Synonyms(Spec):
    copies: int = Field(default=0, ge=0, le=100)
    """New rows for each chosen row, at most. 0 turns the stage off."""
    rare_share: float = Field(default=1000 / 7500, gt=0, le=1)
    """A row is chosen if it has a label whose share of the rows is under this. 1 chooses every labelled row."""
    word_share: float = Field(default=0.15, gt=0, le=1)
    """The share of a row's words to replace: at least one, and no more than have a synonym."""
    seed: int = 42


class Paraphrase(Spec):
    copies: int = Field(default=0, ge=0, le=100)
    """New rows for each chosen row, at most. 0 turns the stage off."""
    rare_share: float = Field(default=0.16, gt=0, le=1)
    """A row is chosen if it has a label whose share of the rows is under this. 1 chooses every labelled row."""
    temperature: float = Field(default=1.0, ge=0, le=2)
    """Of the last turn. Near 0 a row's copies come out alike, and only the first is kept."""
    seed: int = 42

    def calls(self, rows: int) -> int:
        """The most replies that one task pays for: one first turn, a second for each row, a third for each copy."""
        return 1 + rows * (1 + self.copies) if rows and self.copies else 0


def rare_rows(table: pa.Table, share: float) -> pa.Table:
    """The rows that have a label whose share of the rows is under `share`. A share of 1 takes every labelled row."""
    rows = table["labels"].to_pylist()
    counts = Counter(label for labels in rows for label in set(labels))
    rare = {label for label, count in counts.items() if share == 1 or count / len(rows) < share}
    return table.filter(pa.array([not rare.isdisjoint(labels) for labels in rows], pa.bool_()))


def paraphrase_params(settings: Paraphrase, labels: LabelSet, llm_name: str) -> dict[str, Any]:
    return {
        # The step is given the chosen rows, so the share that chose them does not shape its result.
        "settings": settings.model_dump(exclude={"rare_share"}),
        "definitions": _definitions(labels),
        "llm": llm_name,
        "prompts": _prompts("paraphrase"),
    }


def translate_params(llm_name: str) -> dict[str, Any]:
    return {"llm": llm_name, "prompts": _prompts("translate")}


def zero_shot_card(labels: LabelSet, llm_name: str) -> MemberCard:
    settings: dict[str, Any] = {"definitions": _definitions(labels), "llm": llm_name, "prompts": _prompts("zero_shot")}
    return MemberCard(kind="llm", labels=tuple(labels.names), settings=settings)


def _definitions(labels: LabelSet) -> str:
    return "\n".join(
        f"- {name}: {label.meaning}" if label.meaning else f"- {name}" for name, label in labels.labels.items()
    )


def _prompts(step: str) -> dict[str, Any]:
    path = Path(__file__).with_name("prompts.toml")
    return dict(tomllib.loads(path.read_text(encoding="utf-8"))[step])
