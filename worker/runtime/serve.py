"""The process of one slot: `python -m pctl.worker.runtime.serve SLOT [--background]`."""

import logging
import os
import signal
import sys
import threading
import warnings

from pctl.scheduler.slots import Slot
from pctl.shared.errors import PctlError
from pctl.shared.settings import Settings
from pctl.shared.store import WORKER_PATIENCE, open_store
lazy from pctl.worker.runtime import serve_broker, serve_store


class MaskingFormatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        return self._settings.mask(super().format(record))


def die_with_supervisor() -> None:
    os.read(0, 1)  # Nothing is ever written: the pipe closes when `pctl worker` dies.
    os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    slot, background = Slot.model_validate_json(sys.argv[1]), "--background" in sys.argv
    settings = Settings.from_environment(os.environ)
    handler = logging.StreamHandler()
    handler.setFormatter(MaskingFormatter(settings))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("pctl").setLevel(logging.WARNING if background else logging.INFO)
    warnings.filterwarnings("ignore", message="You're running the worker with superuser privileges")
    if not background:
        threading.Thread(target=die_with_supervisor, daemon=True).start()
    try:
        store = open_store(settings.store, WORKER_PATIENCE)
    except PctlError as error:
        sys.exit(settings.mask(str(error)))
    if settings.broker:
        serve_broker.serve(store, settings, slot)
    else:
        serve_store.serve(store, settings, slot, background=background)


if __name__ == "__main__":
    main()
