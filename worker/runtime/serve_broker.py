"""A Celery worker. Its one pool process holds the runner, so that the main process goes on minding the broker."""

import os
import signal
import threading
from contextlib import ExitStack
from typing import Any

from celery import signals

from pctl.scheduler import broker, slots
from pctl.shared.settings import Settings
from pctl.shared.store import WORKER_PATIENCE, Store, open_store
from pctl.worker.runtime.runner import Runner


def serve(store: Store, settings: Settings, slot: slots.Slot) -> None:
    app = broker.celery_app(settings, timeout=10)
    shutdown_heard, shutdown_said = os.pipe()
    serving = ExitStack()
    runner: Runner

    def start_runner(**_: Any) -> None:
        nonlocal runner
        own = open_store(settings.store, WORKER_PATIENCE)  # Connections do not survive a fork.
        runner = Runner(own, settings, slot, broker.BrokerDispatch(own, settings))
        serving.enter_context(runner.serving())
        threading.Thread(target=stop_when_told, daemon=True).start()

    def stop_when_told() -> None:
        os.read(shutdown_heard, 1)
        runner.stop()

    def run(job_id: str, index: int) -> None:
        # A service manager signals every process. Dying here would cost the task an attempt.
        before = signal.signal(signal.SIGTERM, lambda *_: runner.stop())
        try:
            runner.run(job_id, index)
        finally:
            signal.signal(signal.SIGTERM, before)

    app.task(run, name=broker.RUN, shared=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # With a listener, Celery leaves logging alone.
    signals.worker_process_init.connect(start_runner, weak=False)
    signals.worker_process_shutdown.connect(lambda **_: serving.close(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: os.write(shutdown_said, b"!"), weak=False)
    queues = ",".join(broker.queue_name(store, route) for route in slot.routes(store, settings))
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    app.start(["--quiet", "worker", "--pool=prefork", "--concurrency=1", f"--queues={queues}", *alone])
