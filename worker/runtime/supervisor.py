"""`pctl worker`: a process for each slot of this machine, started again if it dies."""

import logging
import signal
import subprocess
import threading
from collections.abc import Sequence

from pctl.scheduler.slots import Slot, worker_environment
from pctl.shared.settings import Settings

_RESTART_SECONDS = 3
_SHUTDOWN_SECONDS = 60


def supervise(settings: Settings, slots: Sequence[Slot]) -> None:
    """Return on SIGTERM or Ctrl-C, once every slot has released its task."""

    def start(slot: Slot) -> subprocess.Popen[bytes]:
        # In a group of its own, a slot hears Ctrl-C once, from us. Twice would make Celery drop its task.
        return subprocess.Popen(
            slot.command(), env=worker_environment(settings), stdin=subprocess.PIPE, process_group=0
        )

    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    processes = [start(slot) for slot in slots]
    while not stopping.wait(_RESTART_SECONDS):
        for place, process in enumerate(processes):
            if process.poll() is not None:
                logging.getLogger("pctl").warning(
                    "A worker exited with status %s. Starting another.", process.returncode
                )
                processes[place] = start(slots[place])
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(_SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
