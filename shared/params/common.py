"""What the parameters and reports of several steps have in common."""

from operator import not_
from typing import Literal

from pydantic import ConfigDict, Field

from pctl.shared.spec import Spec

Precision = Literal["auto", "bf16", "fp32"]
Reads = Literal["english", "anything"]


class NoParams(Spec):
    """For a step whose inputs say it all."""


class Report(Spec):
    """A few figures about a finished task. Reports stay in the store, so a field that is added needs a default."""

    model_config = ConfigDict(extra="ignore")

    counts: dict[str, int] = Field(default={}, exclude_if=not_)
    """What the task counted, to show to the user."""


class RowsReport(Report):
    rows: int


class Preparation(Spec):
    """What is done to a text before it is tokenised, in training and in scoring alike."""

    lowercase: bool = False
    collapse_whitespace: bool = False

    def prepare(self, text: str) -> str:
        if self.lowercase:
            text = text.lower()
        return " ".join(text.split()) if self.collapse_whitespace else text
