"""A training job: what made its model, how the loss fell, and how well it did."""

import json
from dataclasses import dataclass
from typing import Any, cast

from pctl.scheduler import task_results
from pctl.scheduler.outputs.evaluated import read_evaluated
from pctl.scheduler.outputs.report.evaluation import Evaluation, evaluate
from pctl.scheduler.registry import models
from pctl.shared.records.job import Job
from pctl.shared.records.model import Model
from pctl.shared.steps import STEPS
from pctl.shared.store import Store


@dataclass(frozen=True, kw_only=True)
class Trained:
    model: Model
    settings: dict[str, str]
    """By the keys of `--set`."""
    unused: set[str]
    """The keys of the stages that did not run."""
    losses: dict[str, list[tuple[str, list[float]]]]
    """By step, each task's title and its mean loss in each epoch."""
    evaluation: Evaluation | None
    """Out of fold, or else on the dev rows."""
    dev: Evaluation | None
    """Only for a job that has both."""


def read_trained(store: Store, job: Job, model: Model) -> Trained:
    losses: dict[str, list[tuple[str, list[float]]]] = {}
    for task in job.tasks:
        if (result := task_results.find(store, task.key)) and (loss := result.report.get("loss")):
            losses.setdefault(task.step, []).append((task.title, cast(list[float], loss)))
    settings, idle = flat_settings(model.recipe), STEPS.keys() - {task.step for task in job.tasks}
    evaluated = read_evaluated(store, job)
    dev = read_evaluated(store, job, dev=True) if job.evaluation(out_of_fold=True) and job.predictions else None
    return Trained(
        model=models.evaluated(store, job, model),
        settings=settings,
        unused={key for key in settings if key.partition(".")[0] in idle},
        losses=losses,
        evaluation=evaluate(evaluated) if evaluated else None,
        dev=evaluate(dev) if dev else None,
    )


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
