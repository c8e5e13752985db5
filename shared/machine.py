"""This machine's devices and memory, without importing torch."""

import ctypes
import platform
import shutil
import subprocess
import sys
from importlib import import_module
from typing import NamedTuple


class Gpu(NamedTuple):
    id: str
    """What CUDA_VISIBLE_DEVICES takes."""
    name: str
    memory: int
    """Bytes, or 0 where the card does not say."""


def gpus(visible: str | None) -> list[Gpu]:
    """The NVIDIA cards that `visible`, the value of CUDA_VISIBLE_DEVICES, leaves to us."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index,uuid,memory.total,name", "--format=csv,noheader,nounits"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    cards = {}
    for line in answer.stdout.splitlines() if answer.returncode == 0 else []:
        index, uuid, megabytes, name = line.split(", ", 3)
        cards[index] = cards[uuid] = Gpu(uuid, name, int(megabytes) << 20 if megabytes.isdigit() else 0)
    if visible is None:
        return list(dict.fromkeys(cards.values()))
    chosen = [name for name in visible.replace(" ", "").split(",") if name and name != "-1"]
    return [cards.get(name, Gpu(name, name, 0))._replace(id=name) for name in chosen] if cards else []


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


def do_without_pandas() -> None:
    """Where pandas is installed, pyarrow takes half a second to import it. Only pctl's own processes call this."""
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
