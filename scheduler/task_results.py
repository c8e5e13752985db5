"""Tasks' results: finding them, deciding whether one may be reused, and voiding one that proved damaged."""

from collections.abc import Mapping
from typing import Any

from pctl.scheduler import attempts
from pctl.shared.errors import DamagedError
from pctl.shared.params.common import Report
from pctl.shared.records.files import Stored
from pctl.shared.records.tasks import Output, Result, Task
from pctl.shared.steps import Step
from pctl.shared.store import Store


def find(store: Store, key: str) -> Result | None:
    return store.read_if_intact(_path(key), Result)


def require(store: Store, key: str) -> Result:
    if result := find(store, key):
        return result
    raise DamagedError(f"The result of task {key} is gone from the store.", key)


def record(store: Store, key: str, result: Result) -> None:
    """The first result stands, unless it is garbled."""
    if not store.create(_path(key), result.encode()) and not find(store, key):
        store.put(_path(key), result.encode())


def void(store: Store, key: str) -> None:
    if result := find(store, key):
        attempts.end(store, key, result.attempt, attempts.End(outcome="voided"))
        store.delete(_path(key))


def void_if_it_made(store: Store, damaged: Stored) -> None:
    """So that a model's damaged member is trained again, not reused, unless that has been done already."""
    if (result := find(store, damaged.owner)) and result.output.files == damaged.files:
        void(store, damaged.owner)


def pick(output: Output, result: Result) -> Stored:
    return result.output.only(output.name) if output.name else result.output


def made_inputs(task: Task, results: Mapping[str, Result]) -> dict[str, Stored]:
    """The inputs that other tasks made for `task`, given their results."""
    return {
        name: pick(source, results[source.task]) for name, source in task.inputs.items() if isinstance(source, Output)
    }


def hashes(inputs: Mapping[str, Stored]) -> dict[str, str]:
    return {name: stored.digest for name, stored in inputs.items()}


def _path(key: str) -> str:
    return f"results/{key}"


def resolve(store: Store, source: Stored | Output) -> Stored:
    """The files that were given, or those that a finished task made."""
    return pick(source, require(store, source.task)) if isinstance(source, Output) else source


def report[R: Report](store: Store, step: Step[Any, R], key: str) -> R:
    return step.report.model_validate(require(store, key).report)
