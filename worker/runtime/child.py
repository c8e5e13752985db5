"""The process in which steps run. It lives on between tasks, which keeps the last model warm, and can be killed.

It reads a request from each line of its standard input, and writes events as lines of JSON to its standard output.
What a step prints goes to the request's log file.
"""

import json
import os
import queue
import shutil
import signal
import sys
import threading
import traceback
import uuid
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

from pctl.shared import machine
from pctl.shared.errors import PctlError
from pctl.shared.settings import Settings
from pctl.shared.spec import Spec
from pctl.shared.steps import SCORE, STEPS
from pctl.worker import warm
from pctl.worker.model_cache import ModelCache
from pctl.worker.work import Pretrained, Work


class StepRequest(Spec):
    step: str
    params: dict[str, Any]
    inputs: dict[str, Path]
    base: Pretrained | None
    checkpoints: dict[str, Path]
    out: Path
    log: Path


class Events:
    def __init__(self, pipe: TextIO) -> None:
        self._pipe, self._lock = pipe, threading.Lock()

    def send(self, kind: str, **fields: Any) -> None:
        with self._lock:
            print(json.dumps({"kind": kind, **fields}), file=self._pipe, flush=True)


def run_step(request: StepRequest, settings: Settings, events: Events) -> None:
    def save_checkpoint(path: Path) -> None:
        (folder := request.out.parent / uuid.uuid4().hex).mkdir()
        events.send("checkpoint", path=str(shutil.move(path, folder / path.name)))

    def progress(done: int = 0, total: int = 0, *, phase: str = "", loss: float | None = None) -> None:
        if not phase:
            events.send("progress", done=done, total=total, loss=loss)

    step = STEPS[request.step]
    work = Work(
        params=step.params.model_validate(request.params),
        inputs=request.inputs,
        out=request.out,
        base=request.base,
        llm=settings.llm,
        model_cache=ModelCache(settings),
        progress=progress,
        checkpoints=request.checkpoints,
        save_checkpoint=save_checkpoint,
        checkpoint_seconds=settings.checkpoint_seconds,
    )
    try:
        if step.queue == "gpu" and step is not SCORE:
            warm.release()
        report = import_module(f"pctl.worker.steps.{step.name}").run(work)
        events.send("done", report=report.model_dump(mode="json"))
    except PctlError as error:
        events.send("failed", cause=str(error), retryable=error.retryable)
    except Exception as error:
        traceback.print_exc()
        events.send("failed", cause=f"{type(error).__name__}: {error}", retryable=True)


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
    machine.do_without_pandas()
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
