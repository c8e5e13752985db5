"""This machine's devices and memory, without importing torch."""

import ctypes
import json
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

PROBE_SECONDS = 120
"""For importing torch and starting CUDA on every card. A broken driver can hang for ever."""
SYSTEM = Path("/")


class Gpu(NamedTuple):
    id: str
    """What CUDA_VISIBLE_DEVICES takes."""
    uuid: str
    """The same for one card, however it was named."""
    name: str
    memory: int
    """Bytes."""


class Gpus(NamedTuple):
    usable: tuple[Gpu, ...] = ()
    problems: tuple[str, ...] = ()
    """Sentences on why a card that seems to be there cannot be used."""


@cache
def find_gpus(visible: str | None) -> Gpus:
    """The cards that `visible`, the value of CUDA_VISIBLE_DEVICES, leaves to us.

    Asking torch takes seconds, so it is asked only where there is a sign of a card.
    """
    if visible is None:
        return _ask_torch(None) if _has_sign_of_card() else Gpus()
    # CUDA reads the list only as far as a negative number.
    names = list(takewhile(lambda name: name and not name.startswith("-"), visible.replace(" ", "").split(",")))
    if not any(name.startswith("MIG-") for name in names):
        return _ask_torch(names) if names else Gpus()
    with ThreadPoolExecutor() as pool:  # A process may see only one MIG instance.
        found = list(pool.map(_ask_torch, ([name] for name in names)))
    return Gpus(sum((each.usable for each in found), ()), sum((each.problems for each in found), ()))


def _has_sign_of_card() -> bool:
    if shutil.which("nvidia-smi") or any(SYSTEM.glob("dev/nvidia[0-9]*")):
        return True
    return any(  # Without a driver, only the bus knows of the card.
        (device / "vendor").read_text().strip() == "0x10de" and (device / "class").read_text().startswith("0x03")
        for device in SYSTEM.glob("sys/bus/pci/devices/*")
    )


def _ask_torch(names: list[str] | None) -> Gpus:
    command = [sys.executable, "-P", "-m", "pctl.worker.models.gpu_probe"]
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    environment |= {"CUDA_VISIBLE_DEVICES": ",".join(names)} if names else {}
    try:
        answer = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        return Gpus(problems=(f"CUDA did not start within {PROBE_SECONDS:g} s.",))
    if answer.returncode:
        cause = answer.stderr.strip().rpartition("\n")[2] or f"it exited with status {answer.returncode}"
        return Gpus(problems=(f"torch cannot start CUDA: {cause.rstrip('.')}.",))
    cards = json.loads(answer.stdout.splitlines()[-1])
    usable, problems = [], [f"CUDA finds no GPU {name}." for name in (names or [])[len(cards) :]]
    for name, card in zip(names or map(str, range(len(cards))), cards, strict=False):
        if card["problem"]:
            problems.append(f"torch cannot use GPU {name} ({card['name']}): {card['problem'].rstrip('.')}.")
        else:
            usable.append(Gpu(name, name if name.startswith("MIG-") else card["uuid"], card["name"], card["memory"]))
    return Gpus(tuple(usable), tuple(problems))


def cores() -> int:
    """Those that this process may use, by its affinity and its container's limit."""
    return int(import_module("joblib").cpu_count())  # It is slow to import, and few commands ask.


def keep_freed_memory() -> None:
    """Stop glibc from handing tensors' memory back to the system, only to fault it in again for the next batch.

    This holds for the whole process, so only pctl's own processes call it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 2**25)
