"""`--sweep KEY=A,B`: one training request for each value, or for each combination of values."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.plans.training import TrainRequest, plan_training
from pctl.scheduler.registry.models import NAME_LENGTH
from pctl.shared.errors import InputError
from pctl.shared.records.job import Job

MOST_JOBS = 32
_FILE_ROLES = ("train", "extra", "unlabelled")


def swept(request: TrainRequest, sweeps: Sequence[str]) -> list[TrainRequest]:
    """Each model gets a name of its own, so that no trial becomes the latest version of a model in use."""
    if not sweeps:
        return [request]
    values = dict(map(_parse, sweeps))
    if len(values) < len(sweeps):
        raise InputError("Two --sweep options have the same key. Give all its values in one, with commas.")
    if (count := math.prod(map(len, values.values()))) > MOST_JOBS:
        raise InputError(f"The sweep would submit {count:,} jobs, and the limit is {MOST_JOBS}. Split it.")
    trials = [_trial(request, dict(zip(values, chosen, strict=True))) for chosen in product(*values.values())]
    if len({trial.name for trial in trials}) == len(trials):
        return trials
    return [replace(each, name=f"{each.model_name[: NAME_LENGTH - 3]}-{place}") for place, each in enumerate(trials, 1)]


def plan_trial(graph: Graph, request: TrainRequest) -> Job:
    """A mistake is told with the values that it arose under."""
    try:
        return plan_training(graph, request)
    except InputError as error:
        raise InputError(f"With {request.title}: {error}" if request.title else str(error)) from None


def check_sweep(requests: Sequence[TrainRequest], jobs: Sequence[Job]) -> None:
    """Refuse a key whose values all give the same tasks and the same model, whatever the other keys' values are."""
    for key in requests[0].swept:
        outcomes = defaultdict(set)
        for request, job in zip(requests, jobs, strict=True):
            others = tuple(value for name, value in request.swept.items() if name != key)
            model = job.model and job.model.model_dump_json(exclude={"name", "recipe", "data"})
            outcomes[others].add((model, *(task.key for task in job.tasks)))
        if len(outcomes) < len(jobs) and all(len(distinct) == 1 for distinct in outcomes.values()):
            raise InputError(
                f"No stage of these jobs uses {key}, so its values would all give the same model. "
                "Switch on the stage that reads it, or sweep another key."
            )


def _parse(sweep: str) -> tuple[str, list[str]]:
    key, _, text = sweep.partition("=")
    values = [value.strip() for value in text.split(",")]
    if not key.strip() or not all(values):
        raise InputError(f"--sweep {sweep} lacks a key or a value. Write it as --sweep KEY=A,B.")
    if len(set(values)) < len(values):
        raise InputError(f"--sweep {sweep} has a value twice. Give each once, and join a list's items with +.")
    return key.strip(), values


def _trial(request: TrainRequest, chosen: dict[str, str]) -> TrainRequest:
    for key, value in chosen.items():
        request = _with_value(request, key, value)
    words = [request.model_name if request.name or "recipe" not in chosen else "sweep"]
    for key, value in chosen.items():
        words += [key, *(Path(part).name for part in value.split("+"))]
    name = re.sub(r"[^\w.]+", "-", "-".join(words), flags=re.ASCII)[:NAME_LENGTH]
    return replace(request, name=name, swept=chosen, title=", ".join(f"{key}={value}" for key, value in chosen.items()))


def _with_value(request: TrainRequest, key: str, value: str) -> TrainRequest:
    parts = [value] if Path(value).exists() else value.split("+")
    if key == "recipe":
        return replace(request, recipe=value)
    if key == "base":
        return replace(request, bases=parts)
    if key == "seeds":
        if not all(map(str.isdecimal, parts)):
            raise InputError(f"--sweep seeds has {value!r}. Give whole numbers, as in seeds=42,42+3407.")
        return replace(request, seeds=list(map(int, parts)))
    if key in _FILE_ROLES:
        files = [*getattr(request.files, key), *([] if value == "none" else parts)]
        return replace(request, files=replace(request.files, **{key: files}))  # type: ignore[arg-type]
    return replace(request, assignments=[*request.assignments, f"{key}={value}"])
