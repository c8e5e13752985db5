"""Telling a step that hangs from one that is only slow."""

from contextlib import suppress
from pathlib import Path

lazy from huggingface_hub import constants

from pctl.shared.records.tasks import HubModel
from pctl.shared.settings import Settings

BUSY_FACTOR = 8
"""A step on the CPU that keeps computing gets this many times the limit: one batch of a large T5 can take an hour.

A step on a GPU does not, since waiting for a card that hangs also keeps a core busy.
"""
_BUSY_SHARE = 0.1  # Of one core.


class Watchdog:
    """It counts heartbeats, not the clock, so a store's outage or a machine's sleep is not held against a step."""

    def __init__(self, settings: Settings, *, on_gpu: bool) -> None:
        self._settings, self._on_gpu = settings, on_gpu
        self._silent_seconds = self._cpu_seconds = 0.0

    def reset(self, *_: object) -> None:
        self._silent_seconds = 0.0

    def has_expired(self, cpu_seconds: float) -> bool:
        """Call it at each heartbeat, with the CPU time of the step's process so far."""
        interval = self._settings.heartbeat
        is_busy = not self._on_gpu and cpu_seconds - self._cpu_seconds > _BUSY_SHARE * interval
        self._cpu_seconds = cpu_seconds
        self._silent_seconds += interval / BUSY_FACTOR if is_busy else interval
        return self._silent_seconds > self._settings.stall


def bytes_downloading(base: HubModel) -> int:
    """The size of the model's unfinished files in the hub's cache. `from_pretrained` reports no progress itself."""
    size = 0
    for path in Path(constants.HF_HUB_CACHE, f"models--{base.hub.replace('/', '--')}", "blobs").glob("*.incomplete"):
        with suppress(FileNotFoundError):
            size += path.stat().st_blocks * 512  # Not its length, which may be set at the start.
    return size
