"""Training jobs: augment, pretrain, train each member, pseudo-label and train again, score the dev rows."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from pctl.scheduler import models
from pctl.scheduler.plans import augmenting
from pctl.scheduler.plans.bases import Base, find_base
from pctl.scheduler.plans.graph import Graph, numbered, printable
from pctl.scheduler.plans.scoring import add_scoring, slices_of
from pctl.scheduler.plans.training_checks import check_data, check_members
from pctl.scheduler.plans.training_data import Data, DataFiles, read_data
from pctl.scheduler.recipes import Recipe, load_recipe
from pctl.shared.held_out import fingerprint, without
from pctl.shared.job import Job, Predictions
from pctl.shared.labels import LabelSet
from pctl.shared.member import CARD
from pctl.shared.model import LEAK_NOTE, Member, Model
from pctl.shared.params.augment import zero_shot_card
from pctl.shared.tasks import Output, Source

_MAIN_STAGES = {"encoder": "finetune", "t5": "lora"}
_PROMPT_SHARE = 15  # Without --validation, one training text in this many is set aside for prompt tuning.


@dataclass(frozen=True, kw_only=True)
class TrainRequest:
    files: DataFiles
    labels: LabelSet
    recipe: str = "default"
    name: str | None = None
    bases: Sequence[str] = ()
    seeds: Sequence[int] = ()
    assignments: Sequence[str] = ()


def plan_training(graph: Graph, request: TrainRequest) -> Job:
    recipe = load_recipe(request.recipe).with_members(request.bases, request.seeds)
    name = models.check_name(Path(request.recipe).stem if request.name is None else request.name)
    data = read_data(graph, request.files, request.labels)
    bases = list(map(find_base, recipe.bases))
    recipe = recipe.with_settings(
        request.assignments, sorted({_MAIN_STAGES[base.kind] for base in bases}) or ["finetune"]
    )
    check_members(recipe, bases, request.labels, graph.settings)
    check_data(recipe, bases, data)
    plan = _Plan(graph, name, recipe, bases, request.labels, data)
    made = augmenting.add_synonyms(graph, data.train, recipe.synonyms)
    made += augmenting.add_paraphrases(graph, data.train, recipe.paraphrase, request.labels)
    starts = [plan.pretrained(base, made) for base in bases]
    if recipe.pseudo_labels.enabled and plan.unlabelled:
        made += augmenting.add_pseudo_labels(graph, plan.unlabelled, plan.model(starts, made, ", first round"))
    model = plan.model(starts, made)
    graph.notes += [LEAK_NOTE] if model.leaky else []
    return graph.job("train", name, model=model, predictions=plan.evaluation(model) if data.dev else None)


@dataclass(frozen=True)
class _Plan:
    graph: Graph
    name: str
    recipe: Recipe
    bases: Sequence[Base]
    labels: LabelSet
    data: Data

    @cached_property
    def unlabelled(self) -> pa.Table:
        dev = [self.data.dev] if self.recipe.pseudo_labels.evaluation_texts else []
        return without(pa.concat_tables([self.data.unlabelled, *dev]), self.labelled)

    @cached_property
    def labelled(self) -> pa.Table:
        return pa.concat_tables([self.data.train, *([] if self.recipe.extra.text_only else [self.data.extra])])

    def pretrained(self, base: Base, made: Sequence[Output]) -> Source:
        source = base.source(self.graph)
        if base.kind != "encoder" or not self.recipe.pretrain.epochs:
            return source
        texts = self._rows(pa.concat_tables([self.data.train, self.data.extra, self.unlabelled]), made, "all texts")
        # One seed whatever the members', so that adding a member reuses this task.
        params = {"settings": self.recipe.pretrain, "seed": 42, "preparation": self.recipe.finetune.preparation}
        return self.graph.add("pretrain", params, {"base": source, "rows": texts}, printable(base.title))

    def model(self, starts: Sequence[Source], made: Sequence[Output], round_: str = "") -> Model:
        members = [
            (self._t5 if base.kind == "t5" else self._encoder)(
                start, seed, made, f"{printable(base.title)} seed {seed}{round_}"
            )
            for base, start in zip(self.bases, starts, strict=True)
            for seed in dict.fromkeys(self.recipe.bases[base.name])
        ]
        members += [self._zero_shot()] if self.recipe.zero_shot else []
        weights = self.recipe.weights or [1.0] * len(members)
        return Model(
            name=self.name,
            members=tuple(
                member.model_copy(update={"weight": weight}) for member, weight in zip(members, weights, strict=True)
            ),
            labels=self.labels,
            threshold=self.recipe.threshold,
            reads=self.recipe.reads,
            recipe=self.recipe.model_dump(mode="json"),
            data=self.data.files,
            leaky=self.recipe.pseudo_labels.evaluation_texts,
        )

    def evaluation(self, model: Model) -> Predictions:
        dev = self.data.dev
        [(shard, scores)] = add_scoring(self.graph, model, slices_of(self.graph, dev, len(dev)), "dev")
        inputs: dict[str, Source] = {"gold": self.graph.table(dev), "votes": shard.votes, **numbered("scores", scores)}
        self.graph.add("evaluate", {"labels": self.labels, "threshold": model.threshold}, inputs, "dev")
        return Predictions(shards=(shard,), labels=self.labels, threshold=model.threshold)

    def _encoder(self, start: Source, seed: int, made: Sequence[Output], title: str) -> Member:
        params = {"settings": self.recipe.finetune, "seed": seed, "labels": self.labels.names}
        inputs = {"base": start, "rows": self._rows(self.labelled, made, "training rows")}
        return Member(title=title, kind="encoder", files=self.graph.add("finetune", params, inputs, title))

    def _t5(self, base: Source, seed: int, made: Sequence[Output], title: str) -> Member:
        aside = self.data.validation or _set_aside(self.data.train, seed)
        params = {"settings": self.recipe.lora, "seed": seed, "labels": self.labels.names}
        lora = self.graph.add(
            "lora", params, {"base": base, "rows": self._rows(self.labelled, made, title, aside)}, title
        )
        inputs: dict[str, Source] = {"base": base, "lora": lora, "rows": self.graph.table(aside)}
        files = self.graph.add("prompt_tune", {"settings": self.recipe.prompt_tune, "seed": seed}, inputs, title)
        return Member.model_validate({"title": title, "kind": "t5", "files": files, "base": base})

    def _zero_shot(self) -> Member:
        llm = self.graph.llm("The zero-shot baseline", "choose another recipe")
        zero_shot_card(self.labels, llm).write(self.graph.scratch)
        return Member(title=f"{llm} zero-shot", kind="llm", files=self.graph.folder({CARD: self.graph.scratch / CARD}))

    def _rows(self, given: pa.Table, made: Sequence[Output], title: str, aside: pa.Table | None = None) -> Source:
        """The given rows and the made ones, less `aside`. A made row may happen to say what a dev row says."""
        if not made:
            return self.graph.table(without(given, aside) if aside else given)
        dev = self.data.dev.slice(0, 0 if self.recipe.pseudo_labels.evaluation_texts else None)
        held_out = pa.concat_tables([dev, aside] if aside else [dev])
        return augmenting.add_gathering(self.graph, [self.graph.table(given), *made], held_out, title)


def _set_aside(rows: pa.Table, seed: int) -> pa.Table:
    """A seeded share of the texts, each with all its repeats. Rows made from others are taken only for want of any."""
    originals = rows.filter(rows["method"].is_null()) or rows
    prints = list(map(fingerprint, originals["text"].to_pylist()))
    distinct = sorted(set(prints))
    chosen = set(random.Random(seed).sample(distinct, math.ceil(len(distinct) / _PROMPT_SHARE)))
    return originals.filter([each in chosen for each in prints])
