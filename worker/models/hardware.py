"""Where a model runs, and in which precision."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import torch

from pctl.shared.errors import MachineError
from pctl.shared.params.common import Precision


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: Literal["bf16", "fp32"]

    @classmethod
    def choose(cls, asked: Precision) -> Self:
        """`auto` is bf16 only where there are instructions for it: emulated, it is slower than fp32."""
        if torch.cuda.is_available():
            bf16 = asked != "fp32" and torch.cuda.is_bf16_supported(including_emulation=False)
            return cls(torch.device("cuda"), "bf16" if bf16 else "fp32")
        bf16 = asked == "bf16" or (asked == "auto" and cpu_has("avx512_bf16"))
        return cls(torch.device("cpu"), "bf16" if bf16 else "fp32")

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    def autocast(self) -> torch.autocast:
        """Inside it, matrix products run in this precision. Weights stay as they are."""
        return torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=self.precision == "bf16")


def cpu_has(instructions: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(instructions))


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU's allocator and CUDA's libraries raise a bare RuntimeError.
    signs = ("DefaultCPUAllocator", "out of memory", "ALLOC_FAILED", "bad_alloc")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(sign in str(error) for sign in signs)


def within_memory[T](attempt: Callable[[], T], halve: Callable[[], bool]) -> T:
    """Call `attempt` until it fits in memory. `halve` makes its batch smaller, or says that it cannot."""
    while True:
        try:
            return attempt()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        # Out here the traceback is gone, and with it the tensors that it held.
        if not halve():
            raise MachineError("One row does not fit in memory. Lower max_tokens, or use a smaller base model.")
