"""Who may try a task, and when to give up. The whole retry policy is here.

A claim is created before any work starts, so a task that kills its worker is counted like one that fails.
"""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from pydantic import Field

from pctl.shared.errors import MachineError, PctlError
from pctl.shared.records.tasks import Result
from pctl.shared.settings import Settings
from pctl.shared.spec import Spec
from pctl.shared.store import Store

MAX_FAILURES = 3
LINES_LEFT_OUT = "[pctl] Lines left out of this long log: "


class Claim(Spec):
    worker: str
    retry_budget: str = Field(validation_alias="allowance", serialization_alias="allowance")
    """Failures count against the job and its latest submit or retry, so they poison no later job."""
    token: str


class End(Spec):
    """Why an attempt has no result."""

    outcome: Literal["failed", "declined", "released", "voided"]
    """Only a failure counts against the task. A worker declines what its machine cannot run."""
    cause: str = ""
    retryable: bool = True

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, MachineError):
            return cls(outcome="declined", cause=str(error))
        if isinstance(error, PctlError):
            return cls(outcome="failed", cause=str(error), retryable=error.retryable)
        return cls(outcome="failed", cause=f"{type(error).__name__}: {error}")


class Beat(Spec):
    worker: str
    phase: str = ""
    """What the attempt is busy with, if that is not its step's main work, to which the counts below belong."""
    phase_share: float | None = None
    done: int = 0
    total: int = 0
    loss: float | None = None
    rate: float | None = None
    """Units of `done` a second."""
    seconds: float = 0.0

    @property
    def activity(self) -> str:
        if not self.phase:
            return f"{self.done:,}/{self.total:,}"
        return self.phase if self.phase_share is None else f"{self.phase}, {self.phase_share:.0%}"

    @property
    def seconds_left(self) -> float | None:
        return (self.total - self.done) / self.rate if self.rate else None


class Exhausted(NamedTuple):
    attempts: int
    cause: str


class ForAnother:
    """This worker failed at the task or declined it, and another is alive that has not."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    retry_budget: str
    peers: Callable[[], set[str]]
    """The living workers on the task's route."""
    waits_for_workers: bool
    """On a cluster, a task that every worker has declined waits for a new one. On one machine, none will come."""


def claim(
    store: Store, settings: Settings, key: str, worker: str, policy: Policy
) -> int | Exhausted | ForAnother | None:
    """The number of the attempt that is now this worker's, or None if the task is taken or waits for a new worker.

    A worker with a full disk or a dead GPU fails fast, and so is always the idle one: it must leave what it has failed
    at to those that have not.
    """
    last, is_open = _latest(store, key)
    if is_open and not _expire_if_silent(store, settings, key, last):
        return None
    setbacks = _setbacks(store, key, last, policy.retry_budget)
    if exhausted := _verdict(setbacks, last, policy):
        return exhausted
    if worker in _declined(setbacks):
        return ForAnother() if policy.peers() - _declined(setbacks) else None
    tried = {name for name, _ in setbacks}
    if worker in tried and policy.peers() - tried:
        return ForAnother()
    mine = Claim(worker=worker, retry_budget=policy.retry_budget, token=uuid.uuid4().hex)
    return last + 1 if store.create(_path(key, last + 1, "claim"), mine.encode()) else None


def is_exhausted(store: Store, key: str, last: int, policy: Policy) -> bool:
    return _verdict(_setbacks(store, key, last, policy.retry_budget), last, policy) is not None


def rest_seconds(settings: Settings, failures_in_a_row: int) -> float:
    """How long a worker takes no task after a failure that may pass, so that a short outage does not use up three."""
    return settings.heartbeat * 3.0 ** min(failures_in_a_row - 1, 3)


def end(store: Store, key: str, number: int, ended: End) -> None:
    store.create(_path(key, number, "end"), ended.encode())
    stop_beating(store, key, number)


def ending(store: Store, key: str, number: int) -> End | None:
    return store.read_if_intact(_path(key, number, "end"), End)


def beat(store: Store, key: str, number: int, progress: Beat) -> None:
    store.put(_beat_path(key, number), progress.encode())


def read_beat(store: Store, key: str, number: int) -> Beat | None:
    return store.read_if_intact(_beat_path(key, number), Beat)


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


def read_log(store: Store, key: str, number: int) -> dict[int, str]:
    """Its lines by their numbers, which stay the same as the middle of a long log is dropped."""
    lines, place = {}, 0
    for line in (store.get(_path(key, number, "log")) or b"").decode(errors="replace").split("\n")[:-1]:
        left_out = line.removeprefix(LINES_LEFT_OUT)
        place += int(left_out) if left_out != line and left_out.isdecimal() else 1
        lines[place] = line
    return lines


def _setbacks(store: Store, key: str, last: int, retry_budget: str) -> list[tuple[str, End]]:
    """The attempts since the latest submit or retry that failed or were declined, each with its worker."""
    setbacks = []
    for number in range(1, last + 1):
        claimed, ended = store.read_if_intact(_path(key, number, "claim"), Claim), ending(store, key, number)
        if claimed and claimed.retry_budget == retry_budget and ended and ended.outcome in ("failed", "declined"):
            setbacks.append((claimed.worker, ended))
    return setbacks


def _declined(setbacks: list[tuple[str, End]]) -> set[str]:
    return {worker for worker, ended in setbacks if ended.outcome == "declined"}


def _verdict(setbacks: list[tuple[str, End]], last: int, policy: Policy) -> Exhausted | None:
    failures = [ended for _, ended in setbacks if ended.outcome == "failed"]
    if len(failures) >= MAX_FAILURES or any(not ended.retryable for ended in failures):
        return Exhausted(last, failures[-1].cause)
    if (declined := _declined(setbacks)) and not policy.waits_for_workers and policy.peers() <= declined:
        return Exhausted(last, setbacks[-1][1].cause)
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
    if store.read_if_intact(f"results/{key}", Result):  # It is silent because it has just finished.
        return False
    claimed = store.read_if_intact(_path(key, number, "claim"), Claim)
    cause = f"Its worker ({claimed.worker if claimed else 'unknown'}) fell silent: it was killed, frozen or cut off."
    end(store, key, number, End(outcome="failed", cause=cause))
    return True


def _path(key: str, number: int, part: str) -> str:
    return f"attempts/{key}/{number:04}.{part}"


def _beat_path(key: str, number: int) -> str:
    return f"beats/{key}.{number:04}"
