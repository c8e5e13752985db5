"""What the suites share: their options, fresh processes, the pctl command, and tables."""

import multiprocessing
import os
import platform
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil


@dataclass(frozen=True, kw_only=True)
class Bench:
    data: Path
    scratch: Path
    """Shared by the suites of one run, and deleted after it."""
    base: str
    member: Path | None
    rows: int
    train_rows: int
    epochs: int

    def pctl(self, *arguments):
        """Run the command, with no broker and a store in `scratch`, and return its standard output."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PCTL_")}
        environment |= {"PCTL_STORE": str(self.scratch / "store"), "PCTL_CACHE": str(self.scratch / "cache")}
        command = [Path(sys.executable).with_name("pctl"), *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"pctl {' '.join(command[1:])} failed:\n{done.stderr}")
        return done.stdout


def fresh(function, *arguments):
    """Call it in a new process, so that no contender inherits another's caches, threads or allocator settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def timed(function, *arguments):
    """The seconds that the call took, and its result."""
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def print_table(title, header, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows)]
    print("", title, "", *lines, sep="\n", flush=True)


def machine():
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
    memory, load = psutil.virtual_memory().total / 2**30, psutil.getloadavg()[0]
    return f"{fresh(_processor)}, {memory:.0f} GiB; Python {platform.python_version()}, {versions}; load {load:.1f}."


def _processor():
    import torch

    from pctl.worker.hardware import Hardware

    hardware = Hardware.choose("auto")
    if hardware.device.type == "cuda":
        return f"{torch.cuda.get_device_name()} with {hardware.precision}"
    info = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    name = next((line.partition(": ")[2] for line in info if line.startswith("model name")), platform.machine())
    return f"{name} with {hardware.precision}, {torch.get_num_threads()} threads"
