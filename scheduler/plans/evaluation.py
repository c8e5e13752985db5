"""The tasks that evaluate a model or tune its thresholds: on dev rows, on validation rows, or out of fold."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pctl.scheduler.plans.graph import Graph, numbered
from pctl.scheduler.plans.scoring import add_whole_scoring
from pctl.shared import steps
from pctl.shared.datasets.held_out import with_folds
from pctl.shared.labels.decision_rule import DecisionRule, Tuning
from pctl.shared.params.evaluation import EvaluateParams, JoinFoldsParams, TuneParams
from pctl.shared.params.scoring import scores_file
from pctl.shared.records.files import Stored
from pctl.shared.records.job import Predictions
from pctl.shared.records.model import Model
from pctl.shared.records.schemas import THRESHOLDS_FILE, VOTES_FILE
from pctl.shared.records.tasks import Output, Source


class HeldOutPredictions(NamedTuple):
    """Labelled rows, and what members that had not seen them made of them."""

    gold: Stored
    votes: Output
    scores: list[Output]

    @property
    def inputs(self) -> dict[str, Source]:
        return {"gold": self.gold, "votes": self.votes, **numbered("scores", self.scores)}


def add_cross_validation(
    graph: Graph, train: pa.Table, count: int, tuning: Tuning, train_without: Callable[[pa.Table, str], Model]
) -> tuple[Model, HeldOutPredictions]:
    """The model is the last fold's. It differs from the others only in its members' files."""
    rows, by_fold = with_folds(train, count), []
    for fold in range(count):
        held_out, title = rows.filter(pc.field("fold") == fold).drop_columns("fold"), f"fold {fold + 1}"
        model = train_without(held_out, f", {title}")
        shard, scores = add_whole_scoring(graph, model, held_out, title)
        by_fold.append([shard.votes, *scores])
    files = [VOTES_FILE, *map(scores_file, range(len(model.members)))]
    inputs: dict[str, Source] = {"rows": (gold := graph.table(rows))}
    for file, parts in zip(files, zip(*by_fold, strict=True), strict=True):
        inputs |= numbered(file, parts)
    joined = graph.add(steps.JOIN_FOLDS, JoinFoldsParams(files=files), inputs, f"{count} folds")
    votes, *scores = (Output(task=joined.task, name=file) for file in files)
    predictions = HeldOutPredictions(gold, votes, scores)
    graph.add(
        steps.EVALUATE,
        EvaluateParams(**model.rule_fields, folds=count, tuning=Tuning() if tuning.tune == "off" else tuning),
        predictions.inputs,
        "out of fold",
    )
    return model, predictions


def add_validation(graph: Graph, model: Model, rows: pa.Table) -> HeldOutPredictions:
    shard, scores = add_whole_scoring(graph, model, rows, "validation")
    return HeldOutPredictions(graph.table(rows), shard.votes, scores)


def add_tuning(graph: Graph, rule: DecisionRule, tuning: Tuning, predictions: HeldOutPredictions) -> Output:
    inputs: dict[str, Source] = {"gold": predictions.gold, "votes": predictions.votes}
    return graph.add(steps.TUNE, TuneParams(**rule.rule_fields, tuning=tuning), inputs, "thresholds", THRESHOLDS_FILE)


def add_dev_evaluation(graph: Graph, model: Model, dev: pa.Table, tuned: Output | None) -> Predictions:
    shard, scores = add_whole_scoring(graph, model, dev, "dev")
    inputs = HeldOutPredictions(graph.table(dev), shard.votes, scores).inputs | ({"tuned": tuned} if tuned else {})
    graph.add(steps.EVALUATE, EvaluateParams(**model.rule_fields), inputs, "dev")
    return Predictions(shards=(shard,), **model.rule_fields)
