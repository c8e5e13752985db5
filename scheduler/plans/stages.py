"""The stages that make one model's members: pretrain, train each member, pseudo-label and train again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from pctl.scheduler.plans import augmenting
from pctl.scheduler.plans.bases import Base
from pctl.scheduler.plans.graph import Graph, printable
from pctl.scheduler.plans.training_data import Data
from pctl.scheduler.recipes import Recipe
from pctl.shared.datasets.held_out import set_aside, without, without_beside
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.params.augment import zero_shot_card
from pctl.shared.records.files import Stored
from pctl.shared.records.member import CARD
from pctl.shared.records.model import Member, Model
from pctl.shared.records.tasks import Output, Source

_PROMPT_SHARE = 1 / 15  # Without --validation, this share of the training texts is set aside for prompt tuning.
_SHARED_SEED = 42  # Of the stages before the members' own, so that adding a member reuses them.


@dataclass(frozen=True, kw_only=True)
class Stages:
    """A stage takes its rows from `_rows` or `_unseen`, never straight from `data`: that keeps `held_out` unseen."""

    graph: Graph
    name: str
    recipe: Recipe
    bases: Sequence[tuple[Base, Source]]
    labels: LabelSet
    data: Data
    reworded: Sequence[Output]
    """Made from all the training rows, so that every fold shares them."""
    held_out: pa.Table
    """A fold's rows, or those that thresholds are tuned on."""
    suffix: str
    """Tells these tasks' titles from another fold's."""

    def model(self) -> Model:
        made = list(self.reworded)
        starts = [self._first_stage(base, self._pretrained(base, source)) for base, source in self.bases]
        if self.recipe.pseudo_labels.enabled and self._unlabelled:
            first = self._round(starts, made, f"{self.suffix}, first round")
            made += augmenting.add_pseudo_labels(self.graph, self._unlabelled, first, f"unlabelled{self.suffix}")
        return self._round(starts, made, self.suffix)

    @cached_property
    def _unlabelled(self) -> pa.Table:
        dev = [self.data.dev] if self.recipe.pseudo_labels.evaluation_texts else []
        known = pa.concat_tables([self._labelled, self.held_out])
        return without(pa.concat_tables([self.data.unlabelled, *dev]), known)

    @cached_property
    def _labelled(self) -> pa.Table:
        return pa.concat_tables([self.data.train, *([] if self.recipe.extra.text_only else [self.data.extra])])

    def _pretrained(self, base: Base, source: Source) -> Source:
        if base.kind != "encoder" or not self.recipe.pretrain.epochs:
            return source
        given = pa.concat_tables([self.data.train, self.data.extra, self._unlabelled])
        texts = self._rows(given, self.reworded, f"all texts{self.suffix}")
        params = {
            "settings": self.recipe.pretrain,
            "seed": _SHARED_SEED,
            "preparation": self.recipe.finetune.preparation,
        }
        return self.graph.add("pretrain", params, {"base": source, "rows": texts}, printable(base.title) + self.suffix)

    @property
    def _has_first_stage(self) -> bool:
        return bool(self.recipe.first_stage.epochs and self.data.extra)

    def _first_stage(self, base: Base, source: Source) -> Source:
        if base.kind != "encoder" or not self._has_first_stage:
            return source
        stage, extra = self.recipe.first_stage, self.data.extra
        is_blank = pc.equal(pc.list_value_length(extra["labels"]), 0)
        blank, labelled = extra.filter(is_blank), extra.filter(pc.invert(is_blank))
        room, wanted = stage.blank_share * labelled.num_rows, (1 - stage.blank_share) * blank.num_rows
        if labelled and room < wanted:
            extra = pa.concat_tables([labelled, set_aside(blank, room / wanted, _SHARED_SEED)])
        settings = self.recipe.finetune.model_copy(update=stage.model_dump(include={"epochs", "batch_size"}))
        params = {"settings": settings, "seed": _SHARED_SEED, "labels": self.labels.names}
        # Folds share it, unless one of their texts is among these rows.
        inputs = {"base": source, "rows": self.graph.table(self._unseen(extra))}
        return self.graph.add("finetune", params, inputs, f"{printable(base.title)}, first stage")

    def _round(self, starts: Sequence[Source], made: Sequence[Output], suffix: str) -> Model:
        members = [
            (self._t5 if base.kind == "t5" else self._encoder)(
                start, seed, made, f"{printable(base.title)} seed {seed}", suffix
            )
            for (base, _), start in zip(self.bases, starts, strict=True)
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
            back_off=self.recipe.back_off,
            reads=self.recipe.reads,
            recipe=self.recipe.model_dump(mode="json"),
            data=self.data.files,
            rows={"train": self._training_rows(made, suffix)} if self.bases else {},
            leaky=self.recipe.pseudo_labels.evaluation_texts,
        )

    def _encoder(self, start: Source, seed: int, made: Sequence[Output], title: str, suffix: str) -> Member:
        params = {"settings": self.recipe.finetune, "seed": seed, "labels": self.labels.names}
        params |= {"keeps_head": True} if self._has_first_stage else {}
        inputs = {"base": start, "rows": self._training_rows(made, suffix)}
        return Member(title=title, kind="encoder", files=self.graph.add("finetune", params, inputs, title + suffix))

    def _training_rows(self, made: Sequence[Output], suffix: str) -> Stored | Output:
        return self._rows(self.data.train if self._has_first_stage else self._labelled, made, f"training rows{suffix}")

    def _t5(self, base: Source, seed: int, made: Sequence[Output], title: str, suffix: str) -> Member:
        aside = self._unseen(self.data.validation)
        aside = aside or set_aside(without(self.data.train, self.held_out), _PROMPT_SHARE, seed)
        params = {"settings": self.recipe.lora, "seed": seed, "labels": self.labels.names}
        rows = self._rows(self._labelled, made, title + suffix, aside)
        lora = self.graph.add("lora", params, {"base": base, "rows": rows}, title + suffix)
        inputs: dict[str, Source] = {"base": base, "lora": lora, "rows": self.graph.table(aside)}
        params = {"settings": self.recipe.prompt_tune, "seed": seed}
        files = self.graph.add("prompt_tune", params, inputs, title + suffix)
        return Member.model_validate({"title": title, "kind": "t5", "files": files, "base": base})

    def _zero_shot(self) -> Member:
        llm = self.graph.llm("The zero-shot baseline", "choose another recipe")
        zero_shot_card(self.labels, llm).write(self.graph.scratch)
        return Member(title=f"{llm} zero-shot", kind="llm", files=self.graph.folder({CARD: self.graph.scratch / CARD}))

    def _unseen(self, rows: pa.Table) -> pa.Table:
        return without_beside(rows, self.held_out, self.data.train)

    def _rows(
        self, given: pa.Table, made: Sequence[Output], title: str, aside: pa.Table | None = None
    ) -> Stored | Output:
        """The given rows and the made ones, less `held_out` and `aside`. A made row may say what a dev row says."""
        unseen = pa.concat_tables([self.held_out, *([aside] if aside else [])])
        if not made:
            return self.graph.table(without(given, unseen))
        dev = self.data.dev.slice(0, 0 if self.recipe.pseudo_labels.evaluation_texts else None)
        # `given` goes whole, because a made row is traced to its source through the rows beside it.
        parts: list[Source] = [self.graph.table(given), *made]
        return augmenting.add_gathering(self.graph, parts, pa.concat_tables([dev, unseen]), title)
