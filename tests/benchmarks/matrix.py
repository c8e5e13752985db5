"""The limit: how fast this machine multiplies matrices, and how many such operations an encoder needs."""

import platform
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.clock import timed


class Processor(NamedTuple):
    name: str
    device: str
    precision: str
    """The one that it trains in."""
    threads: int
    rates: dict[str, float]
    """Operations a second, by arithmetic. A multiplication and an addition are two."""

    def share(self, operations, seconds):
        """Of the time, how much these operations, by arithmetic, would take at the machine's rates."""
        return f"{sum(count / self.rates[name] for name, count in operations.items()) / seconds:.0%}"


def layer_operations(config, lengths, *, first_only=False):
    """Of one layer's forward pass over each row, without padding. The last may finish only a row's first token."""
    hidden = config.hidden_size
    inner = getattr(config, "intermediate_size", None) or config.hidden_dim
    attention = 6 * hidden**2 * lengths + 4 * hidden * lengths**2
    return attention + (2 * hidden**2 + 4 * hidden * inner) * (1 if first_only else lengths)


def processor():
    import torch

    from pctl.worker.models.hardware import Hardware

    hardware, threads = Hardware.choose("auto"), torch.get_num_threads()
    if on_gpu := hardware.device.type == "cuda":
        name = torch.cuda.get_device_name()
    else:
        info = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
        name = next((line.partition(": ")[2] for line in info if line.startswith("model name")), platform.machine())
    rows, inner, columns = (8192, 8192, 8192) if on_gpu else (1024, 768, 3072)
    rates = {}
    with torch.inference_mode():
        for precision, product in _products(hardware.device, rows, inner, columns):
            rate = 2 * rows * inner * columns / _fastest(product, torch.cuda.synchronize if on_gpu else lambda: None)
            rates[precision] = max(rate, rates.get(precision, 0))
    name = f"{name} with {hardware.precision}, {threads} threads"
    return Processor(name, hardware.device.type, hardware.precision, threads, rates)


def _products(device, rows, inner, columns):
    """Each kernel that may be the fastest of its arithmetic."""
    import torch

    from pctl.worker.models.hardware import Hardware

    inputs, weight = torch.randn(rows, inner, device=device), torch.randn(columns, inner, device=device)
    onednn = device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
    for name, dtype in {"fp32": torch.float32, "bf16": torch.bfloat16}.items():
        yield name, partial(torch.mm, inputs.to(dtype), weight.to(dtype).T)
        if onednn and name in ("fp32", Hardware.choose("auto").precision):
            laid_out = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), rows)
            yield name, partial(torch.ops.mkldnn._linear_pointwise, inputs.to(dtype), laid_out, None, "none", [], "")
    levels, weight = (10 * inputs.abs()).to(torch.uint8), (10 * weight).to(torch.int8)
    if onednn:
        laid_out = torch.ops.onednn.qlinear_prepack(weight, [rows, inner])
        scales = (torch.ones(columns), torch.zeros(columns, dtype=torch.int64))
        output = (None, 1.0, 0, torch.float32, "none", [], "")
        yield "int8", partial(torch.ops.onednn.qlinear_pointwise, levels, 1.0, 0, laid_out, *scales, *output)
    elif device.type == "cuda" and torch.cuda.get_device_capability() >= (8, 0):
        yield "int8", partial(torch._int_mm, levels.to(torch.int8), weight.T)


def _fastest(product, wait):
    def finished():
        product()
        wait()

    finished()
    end, seconds = time.perf_counter() + 0.2, []
    while time.perf_counter() < end:
        seconds.append(timed(finished)[0])
    return min(seconds)
