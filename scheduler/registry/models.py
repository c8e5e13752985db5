"""The named models in a store. A version is created once, and its number is never used again."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, cast

from pctl.scheduler import task_results
from pctl.scheduler.journal import Journal
from pctl.shared.errors import DamagedError, InputError
from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.records.job import Job, Predictions
from pctl.shared.records.model import Model
from pctl.shared.records.tasks import Output
from pctl.shared.store import Store

NAME_LENGTH = 100
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)


def check_name(name: str) -> str:
    if len(name) > NAME_LENGTH or not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a model. Use up to {NAME_LENGTH} letters, digits, dots, dashes and underscores."
        )
    return name


def references(store: Store, name: str | None = None) -> list[str]:
    """`name@version` of each model that has not been removed, by name and then oldest first."""
    names = {entry.name for entry in store.list("models")}
    kept = (found.partition("/") for found in sorted(names) if found[-1].isdigit() and f"{found}.removed" not in names)
    return [f"{found}@{int(version)}" for found, _, version in kept if name in (None, found)]


def matching(store: Store, reference: str) -> list[str]:
    """The one version that `name@version` means, or every version of `name`."""
    name, _, version = reference.partition("@")
    versions = references(store, check_name(name))
    if found := [each for each in versions if not version or each == reference]:
        return found
    if versions:
        raise InputError(f"There is no model {reference!r}. There is {', '.join(versions)}.")
    raise InputError(f"There is no model {name!r} in {store.url}. `pctl models list` shows the models.")


def find(store: Store, reference: str) -> Model:
    """A name alone means its latest version."""
    return read(store, matching(store, reference)[-1])


def read(store: Store, reference: str) -> Model:
    return cast(Model, store.read(_path(reference), Model))


def publish(store: Store, model: Model) -> Model:
    """Make it the next version of its name. However many workers finish a job at once, it gets one version."""
    while True:
        versions = [int(entry.name) for entry in store.list(f"models/{model.name}") if entry.name.isdigit()]
        for version in reversed(versions if model.job else []):
            with suppress(DamagedError):
                if (earlier := read(store, f"{model.name}@{version}")).job == model.job:
                    return earlier
        new = model.model_copy(update={"version": max(versions, default=0) + 1, "created": datetime.now(UTC)})
        if store.create(_path(new.reference), new.encode()):
            return new


def remove(store: Store, reference: str) -> None:
    store.put(f"{_path(reference)}.removed", b"")


def conclude(store: Store, job: Job) -> str | None:
    """Record what a job whose tasks are all done means for the models, and name the model that it made."""
    if job.predictions and job.predictions.model:
        _record_speed(store, job, job.predictions)
    if not job.model:
        return None
    model = evaluated(store, job, job.model)  # Even if unpublished: a job whose scores are lost is not done.
    if not job.publishes:
        return None
    members = tuple(
        member.model_copy(update={"files": task_results.resolve(store, member.files)}) for member in model.members
    )
    rows = {role: task_results.resolve(store, source) for role, source in model.rows.items()}
    return publish(store, model.model_copy(update={"members": members, "rows": rows})).reference


def made_by(journal: Journal) -> Model | None:
    """A finished training job's model, with its scores and thresholds, even if it was not to be published."""
    job, ending = journal.job, journal.ending
    if not job.model or not ending or ending.state != "done":
        return None
    return read(journal.store, ending.model) if ending.model else evaluated(journal.store, job, job.model)


def tuned_thresholds(store: Store, job: Job) -> dict[str, Any]:
    """The fields of a rule that a finished job tuned, if any."""
    return next((task_results.require(store, task.key).report for task in job.tasks if task.step == "tune"), {})


def with_tuning[R: DecisionRule](store: Store, job: Job, rule: R) -> R:
    """A job is written before its thresholds are known, so its own model and predictions lack them."""
    return rule.model_copy(update=tuned_thresholds(store, job))


def seconds_per_row(store: Store, reference: str) -> float | None:
    """How long one worker took, the last time that the model scored."""
    recorded = store.get(f"{_path(reference)}.speed")
    return float(recorded) if recorded else None


def _record_speed(store: Store, job: Job, predictions: Predictions) -> None:
    shard = predictions.shards[0]
    store.put(f"{_path(str(predictions.model))}.speed", str(_seconds(store, job, shard.votes) / shard.size).encode())


def _seconds(store: Store, job: Job, votes: Output) -> float:
    """What the members spent on scoring for these votes."""
    vote = next(task for task in job.tasks if task.key == votes.task)
    return sum(cast(float, task_results.require(store, key).report.get("seconds", 0)) for key in vote.needs)


def evaluated(store: Store, job: Job, model: Model) -> Model:
    """The finished job's model, with its scores and thresholds."""
    tasks = {"evaluation": job.evaluation(out_of_fold=False), "cross_validation": job.evaluation(out_of_fold=True)}
    reports = {field: task_results.require(store, task.key).report for field, task in tasks.items() if task}
    for task in (task for task in job.tasks if task.step == "compare"):
        slow, fast = (
            _seconds(store, job, cast(Output, task.inputs[f"{who}.held_out"])) for who in ("teacher", "student")
        )
        reports["distillation"] = task_results.require(store, task.key).report | {
            "speed_up": slow / fast if fast else 0
        }
    return with_tuning(store, job, model).model_copy(update={"job": job.id, **reports})


def _path(reference: str) -> str:
    name, _, version = reference.partition("@")
    return f"models/{name}/{int(version):06}"
