"""The rows that a finished training job was evaluated on, with every member's probabilities for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pctl.scheduler.outputs import tables
from pctl.scheduler.registry import models
from pctl.shared import steps
from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.records.job import Job
from pctl.shared.records.probabilities import probabilities
from pctl.shared.records.schemas import LEFT_OUT
from pctl.shared.records.tasks import Output
from pctl.shared.stats.tuning import Evaluator
from pctl.shared.store import Store


@dataclass(frozen=True, kw_only=True)
class EvaluatedRows:
    ids: list[str]
    texts: list[str]
    members: list[str]
    weights: list[float]
    by_member: list[NDArray[np.float32]]
    """For each member, rows by `labels.names`, with NaN in the rows that the model did not score."""
    vote: NDArray[np.float32]
    evaluator: Evaluator
    vote_table: pa.Table
    """The vote as a shard has it, with each row's status."""

    left_out: dict[int, str]

    @property
    def gold(self) -> list[frozenset[str]]:
        return self.evaluator.gold

    @property
    def labels(self) -> LabelSet:
        return self.evaluator.rule.labels

    def every_row(self, rules: Sequence[DecisionRule]) -> tuple[pa.Table, NDArray[np.float64]]:
        """The vote, with the training rows that no fold has back in their places, and each row's thresholds."""
        count = self.vote_table.num_rows
        rows = [{"id": identifier, "status": LEFT_OUT} for identifier in self.left_out.values()]
        table = pa.concat_tables([self.vote_table, pa.Table.from_pylist(rows, self.vote_table.schema)])
        places = np.array(list(self.left_out), np.int64)
        order = np.insert(np.arange(count), places - np.arange(len(places)), count + np.arange(len(places)))
        return table.take(order), self.evaluator.by_row(rules).take(order, axis=0, mode="clip")

    @cached_property
    def predicted(self) -> list[frozenset[str]]:
        """What the reported score is of."""
        return self.decide(self.vote)

    def decide(self, probabilities: NDArray[np.float32]) -> list[frozenset[str]]:
        """The job's own rule, for any array shaped like `vote`. With back-off, groups stand among the labels.

        If the job tunes thresholds, each fold's are tuned on this array's other folds. Dev rows get the model's.
        """
        return self.evaluator.decide(probabilities)


def read_evaluated(store: Store, job: Job, *, dev: bool = False) -> EvaluatedRows | None:
    """Of a job that has both folds and dev rows, the folds, unless `dev` asks otherwise."""
    task = (None if dev else job.evaluation(out_of_fold=True)) or job.evaluation(out_of_fold=False)
    if not task or not job.model:
        return None

    def read(name: str) -> pa.Table:
        return tables.read_table(store, cast(Output, task.inputs[name]))

    model, rows = job.model, read("gold")
    params = task.params_as(steps.EVALUATE)
    evaluator = Evaluator.of(params, rows, models.tuned_thresholds(store, job) if "tuned" in task.inputs else None)
    vote = probabilities(vote_table := read("votes"), model.labels.names)
    by_member = [probabilities(read(f"scores.{place}"), model.labels.names) for place in range(len(model.members))]
    return EvaluatedRows(
        ids=rows["id"].to_pylist(),
        texts=rows["text"].to_pylist(),
        members=[member.title for member in model.members],
        weights=[member.weight for member in model.members],
        by_member=[np.where(np.isnan(vote), vote, of_member) for of_member in by_member],
        vote=vote,
        left_out=job.left_out if params.folds else {},
        evaluator=evaluator,
        vote_table=vote_table,
    )
