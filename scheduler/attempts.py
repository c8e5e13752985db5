"""Who may try a task, and when to give up. The whole retry policy is here.

A claim is created before any work starts, so a task that kills its worker is counted like one that fails.
"""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from pydantic import Field

from pctl.shared.errors import DamagedError
from pctl.shared.records.tasks import Result
from pctl.shared.settings import Settings
from pctl.shared.spec import Spec
from pctl.shared.store import Store

MAX_FAILURES = 3


class Claim(Spec):
    worker: str
    retry_budget: str = Field(validation_alias="allowance", serialization_alias="allowance")
    """Failures count against the job and its latest submit or retry, so they poison no later job."""
    token: str


class End(Spec):
    """Why an attempt has no result."""

    outcome: Literal["failed", "released", "voided"]
    cause: str = ""
    retryable: bool = True


class Beat(Spec):
    worker: str
    done: int = 0
    total: int = 0
    loss: float | None = None
    rate: float | None = None
    """Units of `done` a second."""
    seconds: float = 0.0

    @property
    def seconds_left(self) -> float | None:
        return (self.total - self.done) / self.rate if self.rate else None


class Exhausted(NamedTuple):
    attempts: int
    cause: str


def claim(
    store: Store, settings: Settings, key: str, worker: str, retry_budget: str, peers: Callable[[], set[str]]
) -> int | Exhausted | None:
    """The number of the attempt that is now this worker's, or None if the task is for another.

    `peers` names the living workers that could run the task. A worker with a full disk or a dead GPU fails fast, and so
    is always the idle one: it must leave what it has failed at to those that have not.
    """
    last, is_open = _latest(store, key)
    if is_open and not _expire_if_silent(store, settings, key, last):
        return None
    failures = _failures(store, key, last, retry_budget)
    if exhausted := _verdict(failures, last):
        return exhausted
    failed = {name for name, _ in failures}
    if worker in failed and peers() - failed:
        return None
    mine = Claim(worker=worker, retry_budget=retry_budget, token=uuid.uuid4().hex)
    return last + 1 if store.create(_path(key, last + 1, "claim"), mine.encode()) else None


def is_exhausted(store: Store, key: str, last: int, retry_budget: str) -> bool:
    return _verdict(_failures(store, key, last, retry_budget), last) is not None


def rest_seconds(settings: Settings, failures_in_a_row: int) -> float:
    """How long a worker takes no task after a failure that may pass, so that a short outage does not use up three."""
    return settings.heartbeat * 3.0 ** min(failures_in_a_row - 1, 3)


def end(store: Store, key: str, number: int, ended: End) -> None:
    store.create(_path(key, number, "end"), ended.encode())
    stop_beating(store, key, number)


def ending(store: Store, key: str, number: int) -> End | None:
    return store.read(_path(key, number, "end"), End)


def beat(store: Store, key: str, number: int, progress: Beat) -> None:
    store.put(_beat_path(key, number), progress.encode())


def read_beat(store: Store, key: str, number: int) -> Beat | None:
    return store.read(_beat_path(key, number), Beat)


def stop_beating(store: Store, key: str, number: int) -> None:
    store.delete(_beat_path(key, number))


def running(store: Store, settings: Settings) -> dict[str, int]:
    """The number of every living attempt, by its task's key."""
    beats = store.list("beats")
    oldest = store.now() - settings.silence
    names = (entry.name.partition(".") for entry in beats if entry.modified > oldest)
    return {key: int(number) for key, _, number in names}


def write_log(store: Store, key: str, number: int, text: str) -> None:
    store.put(_path(key, number, "log"), text.encode())


def read_log(store: Store, key: str, number: int) -> str:
    return (store.get(_path(key, number, "log")) or b"").decode()


def _failures(store: Store, key: str, last: int, retry_budget: str) -> list[tuple[str, End]]:
    """The failed attempts that count against the allowance, each with its worker."""
    failures = []
    for number in range(1, last + 1):
        claimed, ended = store.read(_path(key, number, "claim"), Claim), ending(store, key, number)
        if claimed and claimed.retry_budget == retry_budget and ended and ended.outcome == "failed":
            failures.append((claimed.worker, ended))
    return failures


def _verdict(failures: list[tuple[str, End]], last: int) -> Exhausted | None:
    if len(failures) >= MAX_FAILURES or any(not ended.retryable for _, ended in failures):
        return Exhausted(last, failures[-1][1].cause)
    return None


def _latest(store: Store, key: str) -> tuple[int, bool]:
    """The number of the latest attempt, and whether it has yet to end."""
    names = {entry.name for entry in store.list(f"attempts/{key}")}
    last = max((int(name.partition(".")[0]) for name in names if name.endswith(".claim")), default=0)
    return last, last > 0 and f"{last:04}.end" not in names


def _expire_if_silent(store: Store, settings: Settings, key: str, number: int) -> bool:
    def is_silent() -> bool:
        claimed = max((entry.modified for entry in store.list(f"attempts/{key}")), default=0.0)
        return claimed < store.now() - settings.silence and key not in running(store, settings)

    if not is_silent():
        return False
    # After an outage of the store every attempt looks silent, so give the living time to speak.
    time.sleep(2 * settings.heartbeat + 1)
    if not is_silent():
        return False
    with suppress(DamagedError):
        if store.read(f"results/{key}", Result):  # It is silent because it has just finished.
            return False
    claimed = store.read(_path(key, number, "claim"), Claim)
    cause = f"Its worker ({claimed.worker if claimed else 'unknown'}) fell silent: it was killed, frozen or cut off."
    end(store, key, number, End(outcome="failed", cause=cause))
    return True


def _path(key: str, number: int, part: str) -> str:
    return f"attempts/{key}/{number:04}.{part}"


def _beat_path(key: str, number: int) -> str:
    return f"beats/{key}.{number:04}"
