"""One try at a claimed task: fetch its inputs, run its step, store its result."""

import json
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

from pydantic import JsonValue

from pctl.scheduler import attempts, task_results
from pctl.scheduler.attempts import End
from pctl.shared.errors import DamagedError, PctlError
from pctl.shared.params.augment import LlmReport
from pctl.shared.records import files
from pctl.shared.records.files import Stored
from pctl.shared.records.tasks import HubModel, Result, Task
from pctl.shared.settings import Settings
from pctl.shared.spec import canonical, digest
from pctl.shared.store import Store, transfer
from pctl.worker.runtime.cache import Cache
from pctl.worker.runtime.checkpoints import Checkpoints
from pctl.worker.runtime.child import StepRequest
from pctl.worker.runtime.heartbeat import Heartbeat
from pctl.worker.runtime.step_process import StepProcess


@dataclass(kw_only=True)
class Attempt:
    store: Store
    settings: Settings
    cache: Cache
    process: StepProcess
    worker: str
    job: str
    task: Task
    number: int
    made: Mapping[str, Stored]
    """The inputs that other tasks made."""
    reason_to_stop: Callable[[], str | None]

    seconds: float = 0.0
    damaged: tuple[str, ...] = ()
    """The owners of the inputs that proved damaged."""
    stopped: str | None = None

    def run(self) -> End | None:
        """None if the task now has a result. The heartbeat is left in the store, for the caller to remove last."""
        with self.cache.scratch() as folder:
            heartbeat = Heartbeat(self.store, self.settings, self.task.key, self.number, self.worker, folder / "log")
            heartbeat.note(f"Started on {self.worker}.")
            try:
                with heartbeat.beating(lambda: self._check_in(folder)):
                    ended = self._work(folder, heartbeat)
            except DamagedError as error:
                self.damaged = error.owners
                ended = End(outcome="failed", cause=str(error))
            except PctlError as error:
                ended = End(outcome="failed", cause=str(error), retryable=error.retryable)
            except OSError as error:
                ended = End(outcome="failed", cause=f"The cache of {self.worker} cannot be used: {error}.")
            except Exception as error:
                heartbeat.note(traceback.format_exc())
                ended = End(outcome="failed", cause=f"{type(error).__name__}: {error}")
            if ended:
                self.process.kill()  # A failure may have left the device or a library in a bad state.
                heartbeat.note(f"{ended.outcome.capitalize()}: {ended.cause}")
                ended = ended.model_copy(update={"cause": self.settings.mask(ended.cause)[:2000]})
            self.seconds = heartbeat.seconds
            with suppress(PctlError, OSError):
                heartbeat.store_log()
        return ended

    def stop(self, reason: str) -> None:
        """Any thread may call it, and a signal handler."""
        self.stopped = self.stopped or reason
        self.process.kill()

    def _work(self, folder: Path, heartbeat: Heartbeat) -> End | None:
        # A checkpoint holds only for the inputs that it was made from, which may since have been made again.
        # An LLM's reply is named by its request, and holds for any.
        made = {} if self.task.queue == "llm" else task_results.hashes(self.made)
        checkpoints = Checkpoints(self.store, f"{self.task.key}/{digest(canonical(made))[:12]}")
        try:
            request = self._request(
                folder, heartbeat.log, checkpoints.restore(folder / "kept") if self.number > 1 else {}
            )
            if request.checkpoints:
                heartbeat.note(f"Going on from {len(request.checkpoints)} kept file(s).")
            for event in () if self.stopped else self.process.run(request):
                match event.pop("kind"):
                    case "progress":
                        heartbeat.progress(**event)
                    case "checkpoint":
                        checkpoints.add(Path(event["path"]))
                    case "failed" if not self.stopped:
                        return End(outcome="failed", **event)
                    case "done":
                        if keeps := self._may_run_again(event["report"]):
                            checkpoints.flush()
                        self._record(request.out, event["report"])
                        heartbeat.note(f"Done: {shorten(json.dumps(event['report'], ensure_ascii=False), 400)}")
                        if not keeps:
                            checkpoints.discard()
                        return None
            return End(outcome="released", cause=str(self.stopped))
        finally:
            checkpoints.flush()

    def _may_run_again(self, report: dict[str, JsonValue]) -> bool:
        """An LLM's task does if it has failed rows, or if the translation that it reads had some."""
        return self.task.queue == "llm" and bool(self.made or LlmReport.model_validate(report).failed)

    def _request(self, folder: Path, log: Path, checkpoints: dict[str, Path]) -> StepRequest:
        paths, errors = {}, []
        for name, stored in self._stored_inputs().items():
            try:
                paths[name] = self.cache.fetch(stored)
            except DamagedError as error:  # Look at the others too, so that one repair mends them all.
                errors.append(error)
        if errors:
            raise DamagedError(str(errors[0]), *(owner for error in errors for owner in error.owners))
        source = self.made.get("base") or self.task.inputs.get("base")
        base = self.cache.pretrained(source) if isinstance(source, Stored | HubModel) else None
        (out := folder / "out").mkdir()
        return StepRequest(
            step=self.task.step,
            params=self.task.params,
            inputs=paths,
            base=base,
            checkpoints=checkpoints,
            out=out,
            log=log,
        )

    def _record(self, out: Path, report: dict[str, JsonValue]) -> None:
        output = transfer.save(self.store, files.files_in(out), owner=self.task.key)
        inputs = task_results.hashes(self.made)
        result = Result(output=output, inputs=inputs, report=report, job=self.job, attempt=self.number)
        task_results.record(self.store, self.task.key, result)

    def _stored_inputs(self) -> dict[str, Stored]:
        return {name: source for name, source in self.task.inputs.items() if isinstance(source, Stored)} | dict(
            self.made
        )

    def _check_in(self, folder: Path) -> None:
        for used in (folder, *map(self.cache.folder, self._stored_inputs().values())):
            self.cache.touch(used)
        if attempts.ending(self.store, self.task.key, self.number):
            self.stop("This worker was silent for so long that the task went to another.")
        elif reason := self.stopped or self.reason_to_stop():
            self.stop(reason)
