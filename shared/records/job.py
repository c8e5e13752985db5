"""A job is what a user submits: a fixed graph of tasks, and what to make of their results."""

from datetime import datetime
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.records.files import Stored
from pctl.shared.records.model import Model
from pctl.shared.records.spec import Spec
from pctl.shared.records.tasks import Output, Task

JobKind = Literal["train", "score", "augment", "vote", "distill"]
State = Literal["pending", "running", "done", "failed", "cancelled"]


class Shard(Spec):
    rows: Stored
    size: int
    votes: Output
    kept: Stored | None = None
    """The columns to carry through. They lie apart, so that choosing others needs no new scoring."""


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
    model: Model | None = None
    """To publish when every task is done."""
    publishes: bool = True
    """False for cross-validation alone. `model` then only says how each fold's was made."""
    predictions: Predictions | None = None
    """In a training job, for the dev rows."""
    new_rows: Output | None = None

    @property
    def source_paths(self) -> list[Path]:
        return [Path(unquote(urlsplit(url).path, errors="surrogateescape")) for url in self.sources]

    def evaluation(self, *, out_of_fold: bool) -> Task | None:
        """The task that judges the folds, or else the one that judges the dev rows."""
        evaluations = (task for task in self.tasks if task.step == "evaluate")
        return next((task for task in evaluations if ("folds" in task.params) == out_of_fold), None)
