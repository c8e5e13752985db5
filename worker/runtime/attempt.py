"""One try at a claimed task: fetch its inputs, run its step, store its result."""

import json
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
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
from pctl.shared.store.base import OnBytes
from pctl.worker.runtime.cache import Cache
from pctl.worker.runtime.checkpoints import Checkpoints
from pctl.worker.runtime.child import LOADING, StepRequest
from pctl.worker.runtime.heartbeat import Heartbeat
from pctl.worker.runtime.log import Log
from pctl.worker.runtime.step_process import StepProcess
from pctl.worker.runtime.watchdog import Watchdog, bytes_downloading


@dataclass(kw_only=True)
class Attempt:
    store: Store
    settings: Settings
    cache: Cache
    process: StepProcess
    worker: str
    on_gpu: bool
    job: str
    task: Task
    number: int
    made: Mapping[str, Stored]
    """The inputs that other tasks made."""
    reason_to_stop: Callable[[], str | None]

    seconds: float = 0.0
    damaged: tuple[str, ...] = ()
    """The owners of the inputs that proved damaged."""
    _stopped: End | None = None
    _downloaded: int = 0
    _log: Log = field(init=False)
    _heartbeat: Heartbeat = field(init=False)
    _watchdog: Watchdog = field(init=False)

    def run(self) -> End | None:
        """None if the task now has a result. The heartbeat is left in the store, for the caller to remove last."""
        try:
            with self.cache.scratch() as folder:
                ended = self._run_in(folder)
        except (PctlError, OSError) as error:  # There was no room even for the folder.
            ended = self._failure(error)
        return ended and ended.model_copy(update={"cause": self.settings.mask(ended.cause)[:2000]})

    def release(self, reason: str) -> None:
        """Stop, at no cost to the task. Any thread may call it, and a signal handler."""
        self._stop(End(outcome="released", cause=reason))

    def _stop(self, ended: End) -> None:
        self._stopped = self._stopped or ended
        self.process.kill()

    def _run_in(self, folder: Path) -> End | None:
        self._log, self._watchdog = Log(folder / "log", self.settings), Watchdog(self.settings, on_gpu=self.on_gpu)
        self._heartbeat = Heartbeat(self.store, self.settings, self.task.key, self.number, self.worker, self._log)
        self._log.note(f"Started on {self.worker}.")
        try:
            with self._heartbeat.beating(lambda: self._check_in(folder)), self.cache.naming_full_disk():
                ended = self._work(folder)
        except Exception as error:
            if not isinstance(error, PctlError | OSError):
                self._log.note(traceback.format_exc())
            ended = self._failure(error)
        if ended:
            self.process.kill()  # A failure may have left the device or a library in a bad state.
            self._log.note(f"{ended.outcome.capitalize()}: {ended.cause}")
        self.seconds = self._log.seconds
        with suppress(PctlError, OSError):
            self._heartbeat.store_log()
        return ended

    def _failure(self, error: Exception) -> End:
        if isinstance(error, DamagedError):
            self.damaged = error.owners
        if isinstance(error, OSError):
            return End(outcome="failed", cause=f"The cache of {self.worker} cannot be used: {error}.")
        return End.of(error)

    def _work(self, folder: Path) -> End | None:
        # A checkpoint holds only for the inputs that it was made from, which may since have been made again.
        # An LLM's reply is named by its request, and holds for any.
        inputs = digest(canonical({} if self.task.queue == "llm" else task_results.hashes(self.made)))[:12]
        checkpoints = Checkpoints(self.store, f"{self.task.key}/{inputs}", self._watchdog.reset)
        try:
            self._heartbeat.progress(phase="downloading its inputs")
            request = self._request(folder, checkpoints.restore(folder / "kept") if self.number > 1 else {})
            if request.checkpoints:
                self._log.note(f"Going on from {len(request.checkpoints)} kept file(s).")
            self._heartbeat.progress(phase="starting")
            for event in () if self._stopped else self.process.run(request):
                self._watchdog.reset()
                match event.pop("kind"):
                    case "progress":
                        self._heartbeat.progress(**event)
                    case "checkpoint":
                        checkpoints.add(Path(event["path"]))
                    case "ended":
                        return self._stopped or End(**event)
                    case "done":
                        if keeps := self._may_run_again(event["report"]):
                            checkpoints.flush()
                        self._record(request.out, event["report"])
                        self._log.note(f"Done: {shorten(json.dumps(event['report'], ensure_ascii=False), 400)}")
                        if not keeps:
                            checkpoints.discard()
                        return None
            return self._stopped
        finally:
            checkpoints.flush()

    def _may_run_again(self, report: dict[str, JsonValue]) -> bool:
        """An LLM's task does if it has failed rows, or if the translation that it reads had some."""
        return self.task.queue == "llm" and bool(self.made or LlmReport.model_validate(report).failed)

    def _request(self, folder: Path, checkpoints: dict[str, Path]) -> StepRequest:
        paths, errors = {}, []
        for name, stored in self._stored_inputs().items():
            try:
                paths[name] = self.cache.fetch(stored, self._watchdog.reset)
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
            log=self._log.path,
            needs_gpu=self.on_gpu,
        )

    def _record(self, out: Path, report: dict[str, JsonValue]) -> None:
        paths = files.files_in(out)
        moved = self._uploading(sum(path.stat().st_size for path in paths.values()))
        output = transfer.save(self.store, paths, self.task.key, moved)
        inputs = task_results.hashes(self.made)
        result = Result(output=output, inputs=inputs, report=report, job=self.job, attempt=self.number)
        task_results.record(self.store, self.task.key, result)

    def _uploading(self, total: int) -> OnBytes:
        done = 0

        def moved(size: int) -> None:
            nonlocal done
            done += size
            self._watchdog.reset()
            self._heartbeat.progress(done, total, phase="uploading its result")

        moved(0)
        return moved

    def _stored_inputs(self) -> dict[str, Stored]:
        given = {name: source for name, source in self.task.inputs.items() if isinstance(source, Stored)}
        return given | dict(self.made)

    def _check_in(self, folder: Path) -> None:
        if self._stopped and self._stopped.outcome == "failed":
            # A process that hangs in a driver survives being killed. Others may have the task all the same.
            attempts.end(self.store, self.task.key, self.number, self._stopped)
        self._follow_hub_download()
        if self._watchdog.has_expired(self.process.cpu_seconds()):
            cause = (
                f"It made no progress for {self.settings.stall:g} s ({self._heartbeat.beat.activity}), and was "
                "stopped. If it is only slow, raise PCTL_STALL_SECONDS."
            )
            self._stop(End(outcome="failed", cause=cause))
        for used in (folder, *map(self.cache.folder, self._stored_inputs().values())):
            self.cache.touch(used)
        if self._stopped:
            self.process.kill()  # It may have started just after the stop.
        elif attempts.ending(self.store, self.task.key, self.number):
            self.release("This worker was silent for so long that the task went to another.")
        elif reason := self.reason_to_stop():
            self.release(reason)

    def _follow_hub_download(self) -> None:
        base, phase = self.task.inputs.get("base"), self._heartbeat.beat.phase
        if isinstance(base, HubModel) and (size := bytes_downloading(base)) != self._downloaded:
            self._downloaded = size
            self._watchdog.reset()
            if phase.startswith((LOADING, f"downloading {base.hub}")):
                self._heartbeat.progress(phase=f"downloading {base.hub}, {size / 1e6:,.0f} MB" if size else LOADING)
