"""While an attempt runs: say that it lives and how far it is, and store its log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pctl.scheduler import attempts
from pctl.shared.errors import PctlError
from pctl.shared.repeating import repeating
from pctl.shared.settings import Settings
from pctl.shared.store import Store
from pctl.worker.runtime.log import Log

_PROGRESS_LINE_SECONDS = 30


class Heartbeat:
    def __init__(self, store: Store, settings: Settings, key: str, number: int, worker: str, log: Log) -> None:
        self._store, self._settings, self._attempt, self._log = store, settings, (key, number), log
        self.beat = attempts.Beat(worker=worker, phase="starting")
        self._noted = time.monotonic()
        self._first: tuple[float, int] | None = None
        self._stored_log = ""

    @contextmanager
    def beating(self, check_in: Callable[[], None]) -> Iterator[None]:
        def beat() -> None:
            with suppress(PctlError, OSError):
                attempts.beat(self._store, *self._attempt, self.beat.model_copy(update={"seconds": self._log.seconds}))
                self.store_log()
            with suppress(PctlError, OSError):  # Even with no room to write, a cancel must be obeyed.
                check_in()

        attempts.beat(self._store, *self._attempt, self.beat)
        with repeating(beat, self._settings.heartbeat):
            yield

    def progress(self, done: int = 0, total: int = 0, *, phase: str = "", loss: float | None = None) -> None:
        """Only the main work has a rate. Its counts stay as they are through the other phases."""
        now = time.monotonic()
        update: dict[str, object] = {"phase": phase, "phase_share": done / total if phase and total else None}
        if not phase:
            if not self._first or done < self.beat.done:  # It may start over, as in another precision.
                self._first = (now, done)
            since, then = self._first
            rate = (done - then) / (now - since) if done > then else None
            update |= {"done": done, "total": total, "rate": rate} | ({} if loss is None else {"loss": loss})
        self.beat = self.beat.model_copy(update=update)
        if now - self._noted > _PROGRESS_LINE_SECONDS:
            self._noted = now
            self._log.note(self.beat.activity + ("" if loss is None else f", loss {loss:.4f}"))

    def store_log(self) -> None:
        if (text := self._log.excerpt()) != self._stored_log:
            attempts.write_log(self._store, *self._attempt, text)
            self._stored_log = text
