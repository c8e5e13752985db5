"""Whether torch can use each visible GPU. Run as a program, it prints a line of JSON for `pctl.shared.machine`."""

import json
from typing import Any

import torch

from pctl.shared.errors import MachineError

_IN_USE = ("out of memory", "busy or unavailable")
"""Such a card works, and may be held by one of our own workers."""


def require_gpu() -> None:
    """For a worker that was given a card. Its steps would otherwise fall back on the CPU, and say nothing."""
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        raise MachineError(f"torch can no longer use this worker's GPU: {_first_line(error)}") from error


def _describe(index: int) -> dict[str, Any]:
    card, problem = torch.cuda.get_device_properties(index), None
    try:
        torch.ones(1, device=f"cuda:{index}").add(1).item()  # A card that this build has no kernels for fails here.
    except RuntimeError as error:
        problem = None if any(sign in str(error) for sign in _IN_USE) else _first_line(error)
    return {"uuid": f"GPU-{card.uuid}", "name": card.name, "memory": card.total_memory, "problem": problem}


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


if __name__ == "__main__":
    torch.cuda.init()  # Unlike `is_available`, it says why not.
    print(json.dumps([_describe(index) for index in range(torch.cuda.device_count())]))
