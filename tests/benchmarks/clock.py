"""Timing within a contender's process. It imports next to nothing, so that it costs a peer neither time nor memory."""

import time
from typing import NamedTuple


class Lap(NamedTuple):
    """Readings of `time.perf_counter`, which a machine's processes share."""

    began: float
    warm: float
    """When loading was over, and the first batch."""
    ended: float

    @property
    def warm_up(self):
        return self.warm - self.began

    @property
    def seconds(self):
        return self.ended - self.warm


def timed(function, *arguments):
    """The seconds that the call took, and its result."""
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def warm_up_texts(texts):
    """Short, and enough of them for a contender to prepare whichever path it will take for `texts`."""
    return [f"{text.split()[0]} {number}" for number, text in enumerate(texts[:300])]
