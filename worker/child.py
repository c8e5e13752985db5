"""The process in which steps run. It lives on between tasks, which keeps the last model warm, and can be killed.

It reads an order from each line of its standard input, and writes events as lines of JSON to its standard output.
What a step prints goes to the order's log file.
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

from pctl.shared.errors import PctlError
from pctl.shared.settings import Settings
from pctl.shared.spec import Spec
from pctl.shared.steps import STEPS
from pctl.worker.shelf import Shelf
from pctl.worker.work import Pretrained, Work


class Order(Spec):
    step: str
    params: dict[str, Any]
    inputs: dict[str, Path]
    base: Pretrained | None
    kept: dict[str, Path]
    out: Path
    log: Path


class Events:
    def __init__(self, pipe: TextIO) -> None:
        self._pipe, self._lock = pipe, threading.Lock()

    def send(self, kind: str, **fields: Any) -> None:
        with self._lock:
            print(json.dumps({"kind": kind, **fields}), file=self._pipe, flush=True)


def carry_out(order: Order, settings: Settings, events: Events) -> None:
    def keep(path: Path) -> None:
        (folder := order.out.parent / uuid.uuid4().hex).mkdir()
        events.send("keep", path=str(shutil.move(path, folder / path.name)))

    work = Work(
        params=order.params,
        inputs=order.inputs,
        out=order.out,
        base=order.base,
        llm=settings.llm,
        shelf=Shelf(settings),
        progress=lambda done, total, *, loss=None: events.send("progress", done=done, total=total, loss=loss),
        kept=order.kept,
        keep=keep,
        checkpoint_seconds=settings.checkpoint_seconds,
    )
    try:
        if STEPS[order.step].queue == "gpu" and order.step != "score":
            import_module("pctl.worker.members").release_member()
        events.send("done", report=import_module(f"pctl.worker.steps.{order.step}").run(work))
    except PctlError as error:
        events.send("failed", cause=str(error), retryable=error.retryable)
    except Exception as error:
        traceback.print_exc()
        events.send("failed", cause=f"{type(error).__name__}: {error}", retryable=True)


def read_orders(orders: queue.SimpleQueue[str]) -> None:
    # Unbuffered, because a library that forks or exits takes the lock of sys.stdin.
    pending = b""
    while chunk := os.read(0, 1 << 16):
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            orders.put(line.decode())
    os._exit(0)  # The pipe closes when the runner dies, however it dies.


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # The runner decides, so that a clean shutdown counts as no failure.
    settings = Settings.from_environment(os.environ)
    events = Events(os.fdopen(os.dup(1), "w"))
    orders: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=read_orders, args=(orders,), daemon=True).start()
    while True:
        order = Order.model_validate_json(orders.get())
        with order.log.open("ab") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())
        carry_out(order, settings, events)


if __name__ == "__main__":
    main()
