"""Running a function over many rows, in batches of similar length."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch

from pctl.worker.models.hardware import within_memory
from pctl.worker.models.tokens import Row

_BATCH_TOKENS = {"cpu": 512, "cuda": 16384}
"""A CPU is fastest while a batch's activations fit in its cache."""

_MOST_LANES = 16
"""Batches at once. Each needs the interpreter's lock between its operations."""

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

        def halve() -> bool:
            was = self._tokens
            self._tokens //= 2
            return was > len(ordered[0])

        found = within_memory(lambda: self._run(function, ordered, done), halve)
        return [found[place] for place in order.argsort()]

    def _run(self, function: Function, rows: list[Row], done: Callable[[float], None]) -> list[torch.Tensor]:
        batches, found = list(_batches(rows, self._tokens)), list[torch.Tensor]()
        tokens = np.cumsum([sum(map(len, batch)) for batch in batches])
        with _side_by_side(len(batches) // 2 if self._device.type == "cpu" else 1) as each:
            for share, result in zip(tokens / tokens[-1], each(function, batches), strict=True):
                found += result
                done(share)
        return found


@contextmanager
def _side_by_side(most: int) -> Iterator[Callable[..., Iterator[Sequence[torch.Tensor]]]]:
    """A `map` that gives each core a batch, and so keeps all busy through operations too small to split."""
    threads = torch.get_num_threads()
    lanes = next(lanes for lanes in range(max(1, min(most, _MOST_LANES)), 0, -1) if threads % lanes == 0)
    if lanes == 1:
        yield map
        return

    def narrow() -> None:
        torch.get_num_threads()  # A thread's first call takes over the process's setting, which would undo the next.
        torch.set_num_threads(threads // lanes)

    pool = ThreadPoolExecutor(lanes, initializer=narrow)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # For threads that start later.


def _batches(rows: list[Row], tokens: int) -> Iterator[list[Row]]:
    start = held = 0
    for end, row in enumerate(rows):
        if held and held + len(row) > tokens:
            yield rows[start:end]
            start, held = end, 0
        held += len(row)
    yield rows[start:]
