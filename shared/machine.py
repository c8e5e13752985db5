"""This machine's devices, found without importing torch."""

import os
import shutil
import subprocess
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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
