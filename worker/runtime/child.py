"""The process in which steps run. It lives on between tasks, which keeps the last model warm, and can be killed.

It reads a request from each line of its standard input, and writes events as lines of JSON to its standard output.
What a step prints goes to the request's log file.
"""

import errno
import json
import os
import queue
import shutil
import signal
import sys
import threading
import time
import traceback
import uuid
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

from pctl.scheduler.attempts import End
from pctl.shared import machine
from pctl.shared.errors import PctlError
from pctl.shared.settings import Settings
from pctl.shared.spec import Spec
from pctl.shared.steps import SCORE, STEPS, Step
from pctl.worker import warm
from pctl.worker.model_cache import ModelCache
from pctl.worker.work import Pretrained, Work

LOADING = "loading the model"
_PROGRESS_SECONDS = 0.1  # A step may report each row.


class StepRequest(Spec):
    step: str
    params: dict[str, Any]
    inputs: dict[str, Path]
    base: Pretrained | None
    checkpoints: dict[str, Path]
    out: Path
    log: Path
    needs_gpu: bool


class Events:
    def __init__(self, pipe: TextIO) -> None:
        self._pipe, self._lock = pipe, threading.Lock()
        self._phase, self._reported = "", 0.0

    def send(self, kind: str, **fields: Any) -> None:
        with self._lock:
            print(json.dumps({"kind": kind, **fields}), file=self._pipe, flush=True)

    def progress(self, done: int = 0, total: int = 0, *, phase: str = "", loss: float | None = None) -> None:
        now = time.monotonic()
        if phase != self._phase or done == total or now - self._reported > _PROGRESS_SECONDS:
            self._phase, self._reported = phase, now
            self.send("progress", done=done, total=total, phase=phase, loss=loss)


def run_step(request: StepRequest, settings: Settings, events: Events) -> None:
    def save_checkpoint(path: Path) -> None:
        (folder := request.out.parent / uuid.uuid4().hex).mkdir()
        events.send("checkpoint", path=str(shutil.move(path, folder / path.name)))

    step, cache = STEPS[request.step], ModelCache(settings)
    work = Work(
        params=step.params.model_validate(request.params),
        inputs=request.inputs,
        out=request.out,
        base=request.base,
        llm=settings.llm if step.queue == "llm" else None,
        model_cache=cache,
        progress=events.progress,
        checkpoints=request.checkpoints,
        save_checkpoint=save_checkpoint,
        checkpoint_seconds=settings.checkpoint_seconds,
    )
    try:
        with cache.naming_full_disk():
            events.send("done", report=_run(step, work, needs_gpu=request.needs_gpu).model_dump(mode="json"))
    except Exception as error:
        if not isinstance(error, PctlError):
            traceback.print_exc()
        events.send("ended", **End.of(error).model_dump())


def _run(step: Step[Any, Any], work: Work[Any], *, needs_gpu: bool) -> Any:
    if step.queue == "gpu":
        work.progress(phase=LOADING)
        if step is not SCORE:
            warm.release()
    if needs_gpu:
        import_module("pctl.worker.models.gpu_probe").require_gpu()
    try:
        return import_module(f"pctl.worker.steps.{step.name}").run(work)
    except Exception as error:
        if (full := os.strerror(errno.ENOSPC)) in str(error) and not isinstance(error, PctlError):
            raise OSError(errno.ENOSPC, full) from error  # safetensors and tokenizers raise errors of their own.
        raise


def read_requests(requests: queue.SimpleQueue[str]) -> None:
    # Unbuffered, because a library that forks or exits takes the lock of sys.stdin.
    pending = b""
    while chunk := os.read(0, 1 << 16):
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            requests.put(line.decode())
    os._exit(0)  # The pipe closes when the runner dies, however it dies.


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # The runner decides, so that a clean shutdown counts as no failure.
    machine.keep_freed_memory()
    settings = Settings.from_environment(os.environ)
    events = Events(os.fdopen(os.dup(1), "w"))
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=read_requests, args=(requests,), daemon=True).start()
    while True:
        request = StepRequest.model_validate_json(requests.get())
        with request.log.open("ab") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())
        run_step(request, settings, events)


if __name__ == "__main__":
    main()
