"""A job is what a user submits: a fixed graph of tasks, and what to make of their results."""

from datetime import datetime
from operator import not_
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from pydantic import Field, model_validator

from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.records.files import Stored
from pctl.shared.records.model import LEAK_NOTE, Model
from pctl.shared.records.tasks import Output, Task
from pctl.shared.spec import Spec
from pctl.shared.steps import EVALUATE, Step

JobKind = Literal["train", "score", "augment", "vote", "distill", "ocr"]
State = Literal["pending", "running", "done", "failed", "cancelled"]


class ShardRows(Spec):
    rows: Stored | Output
    """A task makes them where pictures are read."""
    size: int
    kept: Stored | None = None
    """The columns to carry through. They lie apart, so that choosing others needs no new scoring."""


class Shard(ShardRows):
    votes: Output
    spans: Output | None = Field(default=None, exclude_if=not_)


class Predictions(DecisionRule):
    """What `pctl results` needs to write out a job's votes. `models.with_tuning` adds tuned thresholds."""

    shards: tuple[Shard, ...]
    model: str | None = None
    """The published model that scored them."""


class Job(Spec):
    id: str
    kind: JobKind
    title: str
    submitted: datetime
    tasks: tuple[Task, ...]
    """In the order of dispatch, each after those that it needs."""
    sources: tuple[str, ...] = ()
    """The `file:` URLs of the user's files, which no output may replace."""
    notes: tuple[str, ...] = ()
    leaky: bool = False
    """Whether its model, or a model that it scores with, is leaky."""
    model: Model | None = None
    """To publish when every task is done."""
    publishes: bool = True
    """False for cross-validation alone. `model` then only says how each fold's was made."""
    predictions: Predictions | None = None
    """In a training job, for the dev rows."""
    new_rows: Output | None = None
    texts: tuple[ShardRows, ...] = Field(default=(), exclude_if=not_)
    """The rows of an `ocr` job."""
    left_out: dict[int, str] = {}
    """The ids of the training rows that no fold has, by their place in the out-of-fold results."""

    @property
    def source_paths(self) -> list[Path]:
        return [Path(unquote(urlsplit(url).path, errors="surrogateescape")) for url in self.sources]

    @property
    def all_notes(self) -> tuple[str, ...]:
        return (*self.notes, LEAK_NOTE) if self.leaky else self.notes

    def tasks_of(self, step: Step[Any, Any]) -> list[Task]:
        return [task for task in self.tasks if task.step == step.name]

    def evaluation(self, *, out_of_fold: bool) -> Task | None:
        """The task that evaluates the folds, or else the one that evaluates the dev rows."""
        tasks = self.tasks_of(EVALUATE)
        return next((task for task in tasks if bool(task.params_as(EVALUATE).folds) == out_of_fold), None)

    @model_validator(mode="before")
    @classmethod
    def _migrate_leaky(cls, stored: Any) -> Any:
        """Releases up to 0.2 stored `leaky` as one of the notes."""
        if not isinstance(stored, dict) or "leaky" in stored:
            return stored
        notes = stored.get("notes", ())
        others = [note for note in notes if not note.startswith("This model was trained on its own labels")]
        return stored | {"notes": others, "leaky": len(others) < len(notes)}
