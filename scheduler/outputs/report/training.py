"""A training job: what made its model, how the loss fell, and how well it did."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from pctl.scheduler import task_results
from pctl.scheduler.outputs.evaluated import read_evaluated
from pctl.scheduler.outputs.report.evaluation import Evaluation, evaluate
from pctl.scheduler.registry import models
from pctl.scheduler.registry.findings import remarks
from pctl.shared.params.training import TrainingReport
from pctl.shared.records.job import Job
from pctl.shared.records.model import Model
from pctl.shared.records.tasks import Output, Source
from pctl.shared.steps import FINETUNE, STEPS
from pctl.shared.store import Store


@dataclass(frozen=True, kw_only=True)
class Trained:
    model: Model
    settings: dict[str, str]
    """By the keys of `--set`."""
    unused: set[str]
    """The keys of the stages that did not run."""
    remarks: list[str]
    losses: dict[str, list[tuple[str, list[float]]]]
    """By step, the name of each task's base and its mean loss in each epoch."""
    evaluation: Evaluation | None
    """Out of fold, or else on the dev rows."""
    dev: Evaluation | None
    """Only for a job that has both."""


def read_trained(store: Store, job: Job, model: Model) -> Trained:
    bases = _bases(model)
    settings, idle = flat_settings(model.recipe), STEPS.keys() - {task.step for task in job.tasks}
    evaluated = read_evaluated(store, job)
    dev = read_evaluated(store, job, dev=True) if job.evaluation(out_of_fold=True) and job.predictions else None
    return Trained(
        model=(finished := models.evaluated(store, job, model)),
        remarks=remarks(finished),
        settings=settings,
        unused={key for key in settings if key.partition(".")[0] in idle},
        losses=_losses(store, job, model, bases),
        evaluation=evaluate(evaluated, bases) if evaluated else None,
        dev=evaluate(dev, bases) if dev else None,
    )


def _bases(model: Model) -> list[str]:
    """The name of each member's base. The members follow the recipe's bases and seeds, and any others come last."""
    recipe = cast(dict[str, list[int]], model.recipe.get("bases", {}))
    names = [Path(name).name for name, seeds in recipe.items() for _ in set(seeds)]
    return names + [member.title for member in model.members[len(names) :]]


def _losses(store: Store, job: Job, model: Model, bases: Sequence[str]) -> dict[str, list[tuple[str, list[float]]]]:
    tasks = {task.key: task for task in job.tasks}

    def origin(source: Source) -> str:
        return origin(tasks[source.task].inputs["base"]) if isinstance(source, Output) else source.model_dump_json()

    names = {origin(member.files): base for member, base in zip(model.members, bases, strict=True)}
    built_on = {base.task for task in job.tasks if isinstance(base := task.inputs.get("base"), Output)}
    losses = defaultdict(list)
    for task in job.tasks:
        step = STEPS[task.step]
        if step.report is TrainingReport and (loss := task_results.report(store, step, task.key).loss):
            is_shared = step is FINETUNE and task.key in built_on
            losses[task.step].append((names[origin(task.inputs["base"])] + ", shared stage" * is_shared, loss))
    return dict(losses)


def flat_settings(recipe: dict[str, Any]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for name, value in recipe.items():
        if name == "bases":
            seeds = list(map(_written, value.values()))
            settings |= {"bases": "; ".join(value), "seeds": seeds[0] if len(set(seeds)) == 1 else "; ".join(seeds)}
        elif isinstance(value, dict):
            settings |= {f"{name}.{key}": _written(inner) for key, inner in value.items()}
        else:
            settings[name] = _written(value)
    return settings


def _written(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_written, value)) or "none"
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
