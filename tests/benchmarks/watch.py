"""Looking on from outside: the memory of the processes that a call starts, and what a GPU does meanwhile."""

import os
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from statistics import fmean
from typing import Any, NamedTuple

import psutil

from pctl.shared.machine import find_gpus
from tests.benchmarks.clock import timed
from tests.processes import family


class GpuSample(NamedTuple):
    at: float
    busy: float
    """The share of the card's last sampling period in which a kernel ran."""
    megabytes: float


class Run(NamedTuple):
    value: Any
    seconds: float
    megabytes: int
    """The peak of the resident memory of its processes together."""
    gpu: list[GpuSample]

    def busy(self, start=0, end=float("inf")):
        shares = [sample.busy for sample in self.gpu if start <= sample.at <= end]
        return f"{fmean(shares):.0%}" if shares else ""

    @property
    def gpu_megabytes(self):
        return f"{max(sample.megabytes for sample in self.gpu):,.0f}" if self.gpu else ""


def watched(call, also=(), only=None):
    """`also` has the ids of running processes that count too, with their children. `only` counts alone."""
    before = set(family(os.getpid())) - {process for pid in also for process in family(pid)}
    processes, sizes, samples, looks = {psutil.Process(only)} if only else set(), [0], [], count()

    def look_at_memory():
        if not only and next(looks) % 5 == 0:  # Finding children reads the whole process table.
            processes.update(set(family(os.getpid())) - before)
        sizes.append(sum(map(_resident, processes)))

    def look_at_gpu():
        if card := _card():
            samples.append(_sample(card))

    with _repeating(look_at_memory, 0.05), _repeating(look_at_gpu, 0.2):
        seconds, value = timed(call)
    return Run(value, seconds, round(max(sizes) / 1e6), samples)


@contextmanager
def _repeating(look, seconds):
    def loop():
        while not over.wait(seconds):
            look()

    over = threading.Event()
    (thread := threading.Thread(target=loop)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _resident(process):
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0


@cache
def _card():
    return next((card.uuid for card in find_gpus(os.environ.get("CUDA_VISIBLE_DEVICES")).usable), None)


def _sample(card):
    query = ["nvidia-smi", f"--id={card}", "--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits"]
    percent, mebibytes = map(float, subprocess.check_output(query, text=True).split(","))
    return GpuSample(time.perf_counter(), percent / 100, mebibytes * 2**20 / 1e6)
