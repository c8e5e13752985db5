"""Training jobs: augment, cross-validate, train the model, tune its thresholds, score the dev rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from pctl.scheduler.plans import augmenting, evaluation
from pctl.scheduler.plans.bases import find_base
from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.plans.members import kind_for
from pctl.scheduler.plans.members.kind import Start
from pctl.scheduler.plans.stages import add_model
from pctl.scheduler.plans.training_checks import check_data, check_evaluation, check_members
from pctl.scheduler.plans.training_data import DataFiles, read_data, with_corpus
from pctl.scheduler.plans.training_rows import TrainingRows
from pctl.scheduler.recipes import assigned, load_recipe
from pctl.scheduler.registry import models
from pctl.shared.labels.label_set import LabelSet, persuasion_labels
from pctl.shared.records.job import Job
from pctl.shared.records.model import Model


@dataclass(frozen=True, kw_only=True)
class TrainRequest:
    files: DataFiles
    labels: LabelSet
    recipe: str = "default"
    name: str | None = None
    bases: Sequence[str] = ()
    seeds: Sequence[int] = ()
    assignments: Sequence[str] = ()
    publishes: bool = True
    title: str | None = None
    swept: Mapping[str, str] = frozendict()
    """In a sweep, this job's value of each key."""

    @property
    def model_name(self) -> str:
        return models.check_name(Path(self.recipe).stem if self.name is None else self.name)


def plan_training(graph: Graph, request: TrainRequest) -> Job:
    recipe = load_recipe(request.recipe).with_members(request.bases, request.seeds)
    name, labels = request.model_name, request.labels
    data = read_data(graph, request.files, labels)
    bases = list(map(find_base, recipe.bases))
    settings = partial(
        assigned, recipe, main_stages=sorted({kind_for(base).stages[0] for base in bases}) or ["finetune"]
    )
    recipe = settings(request.assignments)
    has_stage = any("corpus" in kind_for(base).stages for base in bases)
    if recipe.corpus.epochs and has_stage and set(labels.names) == set(persuasion_labels().names):
        data = with_corpus(data)
        recipe = settings([*recipe.corpus.assignments(has_own_rows=bool(data.train)), *request.assignments])
    check_members(graph, recipe, bases, labels)
    check_data(recipe, bases, data)
    check_evaluation(recipe, data, publishes=request.publishes)
    if recipe.first_stage.epochs and not data.extra:
        graph.notes.append(
            "The recipe's first stage is left out, for want of --extra. docs/accuracy.md says what it adds."
        )
    reworded = augmenting.add_synonyms(graph, data.train, recipe.synonyms)
    reworded += augmenting.add_paraphrases(graph, data.train, recipe.paraphrase, labels)
    starts = [Start(base, base.source(graph)) for base in bases]

    def train_without(unseen: pa.Table, suffix: str) -> Model:
        rows = TrainingRows(graph=graph, recipe=recipe, data=data, held_out=unseen, augmented=reworded, suffix=suffix)
        return add_model(name, starts, rows, labels)

    tuning = recipe.thresholds
    if recipe.folds:
        model, held_out = evaluation.add_cross_validation(graph, data.train, recipe.folds, tuning, train_without)
    if recipe.tunes_on_validation:
        held_out = evaluation.add_validation(graph, model := train_without(data.validation, ""), data.validation)
    elif request.publishes:
        model = train_without(data.train.slice(0, 0), "")
    tuned = evaluation.add_tuning(graph, model, tuning, held_out) if tuning.tune != "off" else None
    predictions = evaluation.add_dev_evaluation(graph, model, data.dev, tuned) if data.dev else None
    model = model.model_copy(update={"rows": model.rows | {"dev": graph.table(data.dev)}}) if data.dev else model
    return graph.job(
        "train",
        request.title or name,
        model=model,
        publishes=request.publishes,
        predictions=predictions,
        leaky=model.leaky,
        left_out=data.left_out if recipe.folds else {},
    )
