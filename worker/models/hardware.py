"""Where a model runs, and in which precision."""

import ctypes
import platform
from dataclasses import dataclass
from typing import Literal, Self

import torch

from pctl.shared.records.member import Precision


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
        bf16 = asked == "bf16" or (asked == "auto" and torch.cpu._is_avx512_bf16_supported())
        return cls(torch.device("cpu"), "bf16" if bf16 else "fp32")

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    def autocast(self) -> torch.autocast:
        """Inside it, matrix products run in this precision. Weights stay as they are."""
        return torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=self.precision == "bf16")


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU's allocator and CUDA's libraries raise a bare RuntimeError.
    signs = ("DefaultCPUAllocator", "out of memory", "ALLOC_FAILED", "bad_alloc")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(sign in str(error) for sign in signs)


def keep_freed_memory() -> None:
    """Stop glibc from handing tensors' memory back to the system, only to fault it in again for the next batch."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 2**25)
