"""The named models in a store. A version is created once, and its number is never used again."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import cast

from pctl.scheduler import task_results
from pctl.scheduler.journal import Journal
from pctl.shared import steps
from pctl.shared.errors import DamagedError, InputError
from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.params.distill import DistillationReport
from pctl.shared.params.evaluation import TuneReport
from pctl.shared.records.job import Job, Predictions
from pctl.shared.records.model import Model
from pctl.shared.records.tasks import Output, Task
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
    return cast(Model, store.read(key_of(reference), Model))


def publish(store: Store, model: Model) -> Model:
    """Make it the next version of its name. However many workers finish a job at once, it gets one version."""
    while True:
        versions = [int(entry.name) for entry in store.list(f"models/{model.name}") if entry.name.isdigit()]
        for version in reversed(versions if model.job else []):
            with suppress(DamagedError):
                if (earlier := read(store, f"{model.name}@{version}")).job == model.job:
                    return earlier
        new = model.model_copy(update={"version": max(versions, default=0) + 1, "created": datetime.now(UTC)})
        if store.create(key_of(new.reference), new.encode()):
            return new


def remove(store: Store, reference: str) -> None:
    store.put(f"{key_of(reference)}.removed", b"")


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


def tuned_thresholds(store: Store, job: Job) -> TuneReport | None:
    return next((task_results.report(store, steps.TUNE, task.key) for task in job.tasks_of(steps.TUNE)), None)


def with_tuning[R: DecisionRule](store: Store, job: Job, rule: R) -> R:
    """A job is written before its thresholds are known, so its own model and predictions lack them."""
    tuned = tuned_thresholds(store, job)
    return tuned.applied_to(rule) if tuned else rule


def seconds_per_row(store: Store, reference: str) -> float | None:
    """How long one worker took, the last time that the model scored."""
    recorded = store.get(f"{key_of(reference)}.speed")
    return float(recorded) if recorded else None


def _record_speed(store: Store, job: Job, predictions: Predictions) -> None:
    shard = predictions.shards[0]
    store.put(f"{key_of(str(predictions.model))}.speed", str(_seconds(store, job, shard.votes) / shard.size).encode())


def _seconds(store: Store, job: Job, votes: Output) -> float:
    """What the members spent on scoring for these votes."""
    needs = next(task for task in job.tasks if task.key == votes.task).needs
    scoring = (task.key for task in job.tasks_of(steps.SCORE) if task.key in needs)
    return sum(task_results.report(store, steps.SCORE, key).seconds for key in scoring)


def evaluated(store: Store, job: Job, model: Model) -> Model:
    """The finished job's model, with its scores and thresholds."""
    dev, folds = (
        task and task_results.report(store, steps.EVALUATE, task.key)
        for task in (job.evaluation(out_of_fold=False), job.evaluation(out_of_fold=True))
    )
    found = {
        "job": job.id,
        "evaluation": dev,
        "cross_validation": folds,
        "distillation": next((_distillation(store, job, task) for task in job.tasks_of(steps.COMPARE)), None),
        "underfits": _underfits(store, job, model),
    }
    return with_tuning(store, job, model).model_copy(update=found)


def _distillation(store: Store, job: Job, compare: Task) -> DistillationReport:
    slow, fast = (
        _seconds(store, job, cast(Output, compare.inputs[f"{who}.held_out"])) for who in ("teacher", "student")
    )
    report = task_results.report(store, steps.COMPARE, compare.key)
    return DistillationReport(**dict(report), speed_up=slow / fast if fast else 0)


def _underfits(store: Store, job: Job, model: Model) -> bool:
    last_stages = {member.files.task for member in model.members if isinstance(member.files, Output)}
    reports = [
        task_results.report(store, steps.STEPS[task.step], task.key) for task in job.tasks if task.key in last_stages
    ]
    return bool(reports) and all(report.underfits for report in reports)


def key_of(reference: str) -> str:
    name, _, version = reference.partition("@")
    return f"models/{name}/{int(version):06}"
