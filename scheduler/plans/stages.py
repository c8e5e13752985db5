"""The tasks that make one model: the stages that seeds share, the members, and a second round on pseudo-labels."""

from collections.abc import Sequence
from dataclasses import replace

from pctl.scheduler.plans.augmenting import add_pseudo_labels
from pctl.scheduler.plans.graph import printable
from pctl.scheduler.plans.members import kind_for
from pctl.scheduler.plans.members.kind import Start
from pctl.scheduler.plans.members.llm import ZeroShot
from pctl.scheduler.plans.training_rows import TrainingRows
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.records.model import Model


def add_model(name: str, bases: Sequence[Start], rows: TrainingRows, labels: LabelSet) -> Model:
    starts = [kind_for(start.base).add_shared_stages(start, rows, labels) for start in bases]
    if rows.recipe.pseudo_labels.enabled and rows.unlabelled:
        first = _add_members(name, starts, replace(rows, suffix=f"{rows.suffix}, first round"), labels)
        pseudo_labelled = add_pseudo_labels(rows.graph, rows.unlabelled, first, f"unlabelled{rows.suffix}")
        rows = replace(rows, augmented=[*rows.augmented, *pseudo_labelled])
    return _add_members(name, starts, rows, labels)


def _add_members(name: str, starts: Sequence[Start], rows: TrainingRows, labels: LabelSet) -> Model:
    recipe = rows.recipe
    members = [
        kind_for(start.base).add_member(start, seed, rows, labels, f"{printable(start.base.title)} seed {seed}")
        for start in starts
        for seed in dict.fromkeys(recipe.bases[start.base.name])
    ]
    members += [ZeroShot().member(rows.graph, labels)] if recipe.zero_shot else []
    weights = recipe.weights or [1.0] * len(members)
    return Model(
        name=name,
        members=tuple(
            member.model_copy(update={"weight": weight}) for member, weight in zip(members, weights, strict=True)
        ),
        labels=labels,
        threshold=recipe.threshold,
        back_off=recipe.back_off,
        reads=recipe.reads,
        recipe=recipe.model_dump(mode="json"),
        data=rows.data.files,
        rows={"train": rows.last_stage} if starts else {},
        leaky=recipe.pseudo_labels.evaluation_texts,
    )
