"""Faster stand-ins for a model's linear and dropout modules. They keep its weights and their names.

On AMD processors, oneDNN's fp32 product is twice as fast as torch's own. Weights that it has laid out ahead gain a
further fifth, in bf16 too.
"""

import copy
import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import nn

from pctl.worker.models.hardware import Hardware, cpu_has
from pctl.worker.models.loading import Model

log = logging.getLogger(__name__)


def tune_for_training(model: Model, hardware: Hardware) -> None:
    model.to(hardware.device)
    if hardware.device.type == "cpu":
        replace_modules(model, nn.Dropout, lambda dropout: _CheapDropout(dropout.p))
    if hardware.precision == "fp32" and has_onednn(hardware):
        replace_modules(model, nn.Linear, _TrainedLinear)


def sharing_weights[M: nn.Module](module: M) -> M:
    """A copy whose modules can be swapped without touching the original's. It takes no memory to speak of."""
    return copy.deepcopy(module, {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())})


def has_onednn(hardware: Hardware) -> bool:
    if hardware.device.type != "cpu" or not (torch.backends.mkldnn.is_available() and cpu_has("avx2")):
        return False
    return (hardware.precision == "fp32" or cpu_has("avx512_bw")) and _products_work(hardware.dtype)


def passes(what: str, found: Callable[[], torch.Tensor], expected: torch.Tensor, tolerance: float) -> bool:
    """Whether private operators of torch give `expected`. Any release may change or drop them."""
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            error = float((found().float() - expected).abs().max() / expected.abs().max())
        problem = None if error <= tolerance else f"they are off by {error:.1%}"
    except (AttributeError, RuntimeError, TypeError) as failure:
        problem = str(failure).partition("\n")[0]
    if problem:
        log.warning(
            "oneDNN's %s cannot be used with torch %s (%s), so a slower path runs.", what, torch.__version__, problem
        )
    return not problem


@cache
def _products_work(dtype: torch.dtype) -> bool:
    generator = torch.Generator().manual_seed(0)
    inputs, weight = (torch.randn(rows, 64, generator=generator).to(dtype) for rows in (16, 32))
    bias = torch.randn(32, generator=generator)

    def found() -> torch.Tensor:
        return torch.stack([_product(inputs, each, bias, "gelu") for each in (weight, _laid_out(weight))])

    expected = nn.functional.gelu((inputs.double() @ weight.double().T + bias).float())
    return passes(f"products in {dtype}", found, expected, 1e-5 if dtype == torch.float32 else 1e-2)


def _laid_out(weight: torch.Tensor) -> torch.Tensor:
    result: torch.Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
    return result


def replace_modules(model: nn.Module, kind: type[nn.Module], make: Callable[[Any], nn.Module]) -> None:
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is kind:
                setattr(parent, name, make(child).train(child.training))


def _product(inputs: torch.Tensor, weight: torch.Tensor, bias: Any = None, activation: str = "none") -> torch.Tensor:
    """`activation(inputs @ weight.T + bias)`, by the operator that `torch.compile` uses. Its GELU is the exact one."""
    result: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, activation, [], "none")
    return result


class _StandIn(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias


class ExactLinear(_StandIn):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            return nn.functional.linear(inputs.float(), self.weight, self.bias)


class CastLinear(_StandIn):
    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__(linear)
        self.cast = [each if each is None else each.to(dtype) for each in (linear.weight, linear.bias)]

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return nn.functional.linear(inputs, *self.cast)


class FrozenLinear(_StandIn):
    def __init__(self, linear: nn.Linear, dtype: torch.dtype, *, lay_out: bool = True) -> None:
        super().__init__(linear)
        weight = linear.weight.detach().to(dtype)
        self.laid_out = _laid_out(weight) if lay_out else weight
        self.activation = "none"

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return _product(inputs.to(self.laid_out.dtype), self.laid_out, self.bias, self.activation)


class _TrainedLinear(_StandIn):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        flat = inputs.reshape(-1, inputs.shape[-1])
        result: torch.Tensor = _Product.apply(flat, self.weight, self.bias)
        return result.view(*inputs.shape[:-1], -1)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        context.save_for_backward(inputs, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        of_inputs, of_weight, of_bias = context.needs_input_grad
        return (
            _product(gradient, weight.T) if of_inputs else None,
            _product(gradient.T, inputs.T) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )


class _CheapDropout(nn.Dropout):
    """Four decisions from each 64-bit random number: a sixth of the time that torch's CPU dropout takes."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not self.training or not 0 < self.p < 1:
            return super().forward(inputs)
        bits = torch.empty(inputs.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: inputs.numel()].view(inputs.shape).float()
        return inputs * draws.ge_(self.p * 2**16 - 2**15).div_(1 - self.p)
