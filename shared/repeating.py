"""Doing something again and again, beside the main work."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(action: Callable[[], None], seconds: float, *, patience: float | None = None) -> Iterator[None]:
    """Call `action` in a thread after each pause. On the way out, wait for a call under way, or for `patience`."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(patience)
