"""While an attempt runs: say that it lives, store its log, and stop it when it is no longer wanted."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pctl.scheduler import attempts
from pctl.shared.errors import PctlError
from pctl.shared.repeating import repeating
from pctl.shared.settings import Settings
from pctl.shared.store import Store

_LOG_BYTES = 1 << 20
_PROGRESS_LINE_SECONDS = 30


class Heartbeat:
    def __init__(self, store: Store, settings: Settings, key: str, number: int, worker: str, log: Path) -> None:
        self._store, self._settings, self._attempt = store, settings, (key, number)
        self.log = log
        self._beat = attempts.Beat(worker=worker)
        self._began = self._noted = time.monotonic()
        self._first: tuple[float, int] | None = None
        self._stored_log = ""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @contextmanager
    def beating(self, check_in: Callable[[], None]) -> Iterator[None]:
        def beat() -> None:
            with suppress(PctlError, OSError):
                attempts.beat(self._store, *self._attempt, self._beat.model_copy(update={"seconds": self.seconds}))
                self.store_log()
            with suppress(PctlError, OSError):  # Even with no room to write, a cancel must be obeyed.
                check_in()

        attempts.beat(self._store, *self._attempt, self._beat)
        with repeating(beat, self._settings.heartbeat):
            yield

    def progress(self, done: int, total: int, loss: float | None) -> None:
        now = time.monotonic()
        since, then = self._first = self._first or (now, done)  # Loading the model is no part of the rate.
        rate = (done - then) / (now - since) if done > then else None
        loss = self._beat.loss if loss is None else loss
        self._beat = self._beat.model_copy(update={"done": done, "total": total, "loss": loss, "rate": rate})
        if now - self._noted > _PROGRESS_LINE_SECONDS:
            self._noted = now
            self.note(f"{done} of {total}" + ("" if loss is None else f", loss {loss:.4f}"))

    def note(self, line: str) -> None:
        with suppress(OSError), self.log.open("a", encoding="utf-8") as file:
            print(f"[{self.seconds:6.1f} s] {line}", file=file)

    def store_log(self) -> None:
        with self.log.open("rb") as file:
            whole_lines = b"".join(file.read(_LOG_BYTES).rpartition(b"\n")[:2])  # Half a secret would escape the mask.
        text = self._settings.mask(whole_lines.decode(errors="replace"))
        if text != self._stored_log:
            attempts.write_log(self._store, *self._attempt, text)
            self._stored_log = text
