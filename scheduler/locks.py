"""Keeps `gc` from deleting a file or a result that a submit is about to rely on. Running jobs need no lock."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from pctl.shared.errors import UnavailableError
from pctl.shared.repeating import repeating
from pctl.shared.settings import Settings
from pctl.shared.store import Store


@contextmanager
def holding(store: Store, settings: Settings, side: Literal["submit", "gc"]) -> Iterator[None]:
    """Any number may hold one side, while nobody holds the other.

    Each announces itself and then looks, so at least one of two racers sees the other. `gc` is the one to step back.
    A holder that dies is forgotten once it has been silent for as long as a dead attempt.
    """
    key = f"locks/{side}.{uuid.uuid4().hex}"

    def is_contested() -> bool:
        others = [entry for entry in store.list("locks") if not entry.name.startswith(side)]
        return any(entry.modified > store.now() - settings.silence for entry in others)

    def renew() -> None:
        with suppress(UnavailableError):
            store.put(key, b"")

    store.put(key, b"")
    while is_contested():
        if side == "gc":
            store.delete(key)
        time.sleep(settings.heartbeat / 4)
        store.put(key, b"")
    try:
        with repeating(renew, settings.heartbeat):
            yield
    finally:
        store.delete(key)
