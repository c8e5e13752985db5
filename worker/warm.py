"""The members that scored last stay loaded in the step's process, as the next shard usually needs the same ones."""

import gc
from collections.abc import Callable, Hashable
from typing import Any

_loaded: dict[Hashable, Any] = {}


def reuse[T](key: Hashable, load: Callable[[], T]) -> T:
    """What was loaded for `key` last time, or else what `load` gives now."""
    if key not in _loaded:
        release()
        _loaded[key] = load()
    loaded: T = _loaded[key]
    return loaded


def release() -> None:
    """Free their memory for another model."""
    if _loaded:
        _loaded.clear()
        gc.collect()
