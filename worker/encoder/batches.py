"""Running a function over many rows, in batches of similar length."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch

from pctl.worker.encoder.tokens import Row
from pctl.worker.hardware import is_out_of_memory

_BATCH_TOKENS = {"cpu": 512, "cuda": 16384}
"""A CPU is fastest while a batch's activations fit in its cache."""

Function = Callable[[Sequence[Row]], Sequence[torch.Tensor]]
"""Gives a tensor for each row."""


class Batches:
    def __init__(self, device: torch.device) -> None:
        self._device, self._tokens = device, _BATCH_TOKENS[device.type]

    def run(self, function: Function, rows: Sequence[Row], done: Callable[[float], None]) -> list[torch.Tensor]:
        """The function's tensors, in the order of `rows`. They stay on the device, so a GPU never waits.

        `done` is told the share of the tokens: long rows go first, so a count of rows would overstate the time left.
        """
        order = np.argsort([-len(row) for row in rows], kind="stable")
        ordered = [rows[number] for number in order]
        while True:
            try:
                found = self._run(function, ordered, done)
                return [found[place] for place in order.argsort()]
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self._tokens <= len(ordered[0]):
                    raise
                self._tokens //= 2

    def _run(self, function: Function, rows: list[Row], done: Callable[[float], None]) -> list[torch.Tensor]:
        batches, threads = list(_batches(rows, self._tokens)), torch.get_num_threads()
        # A batch for each core keeps them all busy through the small operations, which torch does not share out.
        side_by_side = self._device.type == "cpu" and 1 < threads <= len(batches) // 2
        results = (_lanes(threads).map if side_by_side else map)(function, batches)
        tokens, found = np.cumsum([sum(map(len, batch)) for batch in batches]), list[torch.Tensor]()
        for share, result in zip(tokens / tokens[-1], results, strict=True):
            found += result
            done(share)
        return found


@cache
def _lanes(threads: int) -> ThreadPoolExecutor:
    """Threads in which torch uses one core each."""
    ready = threading.Barrier(threads)

    def narrow(_lane: int) -> None:
        torch.get_num_threads()  # A thread's first call takes over the process's setting, which would undo the next.
        torch.set_num_threads(1)
        ready.wait()

    lanes = ThreadPoolExecutor(threads)
    list(lanes.map(narrow, range(threads)))
    torch.set_num_threads(threads)  # For threads that start later.
    return lanes


def _batches(rows: list[Row], tokens: int) -> Iterator[list[Row]]:
    start = held = 0
    for end, row in enumerate(rows):
        if held and held + len(row) > tokens:
            yield rows[start:end]
            start, held = end, 0
        held += len(row)
    yield rows[start:]
