"""Encoder members: the stages that a base's seeds share, and then fine-tuning for each seed."""

import pyarrow as pa
import pyarrow.compute as pc

from pctl.scheduler.plans.bases import Base
from pctl.scheduler.plans.graph import Graph, printable
from pctl.scheduler.plans.members.kind import Start, TrainedKind
from pctl.scheduler.plans.training_rows import TrainingRows
from pctl.scheduler.recipes import CorpusStage, FirstStage, Recipe
from pctl.shared import steps
from pctl.shared.datasets.held_out import set_aside
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.params.encoder import Finetune, FinetuneParams, PretrainParams
from pctl.shared.records.model import Member
from pctl.shared.records.tasks import Output, Source

_SHARED_SEED = 42  # Of the stages before the members' own, so that adding a member reuses them.


class Encoder(TrainedKind):
    name = "encoder"
    stages = ("finetune", "pretrain", "first_stage", "corpus")
    group_size = 8
    finds_spans = True
    checks_precision = True

    def takes(self, base: Base) -> bool:
        return True

    def check(self, graph: Graph, base: Base, recipe: Recipe, labels: LabelSet) -> None:
        if base.head_labels:
            why = "pretraining needs another" if recipe.pretrain.epochs else why_new_head(base, recipe.finetune, labels)
            graph.notes.append(head_note(base, why))

    def add_shared_stages(self, start: Start, rows: TrainingRows, labels: LabelSet) -> Start:
        if rows.recipe.pretrain.epochs:
            start = start._replace(weights=_add_pretraining(start, rows))
        if rows.has_first_stage:
            start = start._replace(weights=_add_first_stage(start, rows, labels), has_head=True)
        # A base that is already a classifier for these labels would only unlearn the real rows that it has seen.
        has_new_head = rows.recipe.pretrain.epochs or why_new_head(start.base, rows.recipe.finetune, labels)
        if rows.data.corpus and rows.data.train and has_new_head:
            weights = _add_shared_stage(start, rows.data.corpus, rows.recipe.corpus, rows, labels, "built-in corpus")
            start = start._replace(weights=weights, has_head=True)
        return start

    def add_member(self, start: Start, seed: int, rows: TrainingRows, labels: LabelSet, title: str) -> Member:
        params = _params(start, rows.recipe.finetune, seed, rows, labels)
        files = _add_finetuning(start, params, rows, rows.last_stage_rows, rows.last_stage, title + rows.suffix)
        return Member(title=title, kind=self.name, files=files)


def why_new_head(base: Base, settings: Finetune, labels: LabelSet) -> str | None:
    """Why the base's output layer cannot be trained further. None if it can."""
    if base.head_labels != labels.names:
        return "it has other labels than this model, or has them in another order"
    pooling = "tokens" if base.config["architectures"][0].endswith("TokenClassification") else "first"
    return None if pooling == settings.pooling else f"it takes --set pooling={pooling}"


def head_note(base: Base, why_new: str | None) -> str:
    if why_new:
        return f"The trained output layer of {base.name} gives way to a new one, as {why_new}."
    return f"Training goes on from the output layer of {base.name}, which has this model's labels."


def finetune_params(base: Base, settings: Finetune, seed: int, labels: LabelSet) -> FinetuneParams:
    """For training straight from the base. If that is a classifier for these labels, all that it has learnt stays."""
    if why_new_head(base, settings, labels):
        return FinetuneParams(settings=settings, seed=seed, labels=labels.names)
    settings = settings.model_copy(update={"prior_bias": False})
    return FinetuneParams(settings=settings, seed=seed, labels=labels.names, keeps_head=True)


def _params(start: Start, settings: Finetune, seed: int, rows: TrainingRows, labels: LabelSet) -> FinetuneParams:
    if start.has_head or rows.recipe.pretrain.epochs:
        return FinetuneParams(settings=settings, seed=seed, labels=labels.names, keeps_head=start.has_head)
    return finetune_params(start.base, settings, seed, labels)


def _add_pretraining(start: Start, rows: TrainingRows) -> Output:
    texts = rows.stored(pa.concat_tables([rows.data.train, rows.data.extra, rows.unlabelled]), "all texts")
    params = PretrainParams(
        settings=rows.recipe.pretrain, seed=_SHARED_SEED, preparation=rows.recipe.finetune.preparation
    )
    title = printable(start.base.title) + rows.suffix
    return rows.graph.add(steps.PRETRAIN, params, {"base": start.weights, "rows": texts}, title)


def _add_first_stage(start: Start, rows: TrainingRows, labels: LabelSet) -> Output:
    stage, extra = rows.recipe.first_stage, rows.data.extra
    is_blank = pc.equal(pc.list_value_length(extra["labels"]), 0)
    blank, labelled = extra.filter(is_blank), extra.filter(pc.invert(is_blank))
    room, wanted = stage.blank_share * labelled.num_rows, (1 - stage.blank_share) * blank.num_rows
    if labelled and room < wanted:
        extra = pa.concat_tables([labelled, set_aside(blank, room / wanted, _SHARED_SEED)])
    return _add_shared_stage(start, extra, stage, rows, labels, "first stage")


def _add_shared_stage(
    start: Start, given: pa.Table, stage: FirstStage | CorpusStage, rows: TrainingRows, labels: LabelSet, name: str
) -> Output:
    """Folds share it, unless one of their texts is among its rows."""
    settings = rows.recipe.finetune.model_copy(update=stage.model_dump(include={"epochs", "batch_size"}))
    given, params = rows.unseen(given), _params(start, settings, _SHARED_SEED, rows, labels)
    return _add_finetuning(
        start, params, rows, given, rows.graph.table(given), f"{printable(start.base.title)}, {name}"
    )


def _add_finetuning(
    start: Start, params: FinetuneParams, rows: TrainingRows, given: pa.Table, stored: Source, title: str
) -> Output:
    """`stored` has the rows to train on: those of `given` that are not held out, and any augmented ones."""
    inputs = {"base": start.weights, "rows": stored}
    if spans := rows.spans_of(given):
        inputs["spans"], params = spans, params.model_copy(update={"span_weight": rows.recipe.span_weight})
    return rows.graph.add(steps.FINETUNE, params, inputs, title, cost=_cost(start.base, params.settings, given))


def _cost(base: Base, settings: Finetune, rows: pa.Table) -> float:
    """In proportion to the multiplications. A frozen layer runs once, and a trained one costs three passes an epoch."""
    layers = base.config.get("num_hidden_layers", 1)
    layers = min(layers, settings.layers or layers)
    frozen = settings.frozen_layers(layers)
    characters = pc.sum(pc.utf8_length(rows["text"])).as_py() or 1
    return float(
        characters * base.config.get("hidden_size", 1) ** 2 * (frozen + 3 * settings.epochs * (layers - frozen))
    )
