"""A linear layer of the base, which may be quantised and may carry a LoRA adapter.

Only weights are quantised: each matrix is widened for its product and dropped again. bitsandbytes' own 8-bit product
also quantises the activations, and then either sets outliers aside by batch, which makes a row's result depend on its
batch mates, or rounds everything beside an outlier to zero.
"""

from typing import Any

import torch
from torch.nn import functional

ADAPTER = "default"
"""peft's name for a model's only adapter."""


def project(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    result: torch.Tensor
    if hasattr(layer, "lora_A"):
        down, up = (part[ADAPTER].weight.to(inputs.dtype) for part in (layer.lora_A, layer.lora_B))
        low = functional.linear(layer.lora_dropout[ADAPTER](inputs).to(inputs.dtype), down)
        result = torch.addmm(project(layer.base_layer, inputs), low, up.T, alpha=layer.scaling[ADAPTER])
    elif layer.weight.is_floating_point():
        result = layer(inputs)
    else:
        result = _QuantisedProduct.apply(inputs, layer.weight)
    return result


class _QuantisedProduct(torch.autograd.Function):
    """Widens the matrix again for the gradient. Autograd would keep the wide one, and so save no memory."""

    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, weight: Any) -> torch.Tensor:
        context.weight = weight
        return functional.linear(inputs, _widened(weight, inputs.dtype))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient @ _widened(context.weight, gradient.dtype), None


def _widened(weight: Any, dtype: torch.dtype) -> torch.Tensor:
    wide: torch.Tensor
    if weight.dtype == torch.int8:
        wide = weight.data.to(dtype).mul_((weight.SCB / 127).to(dtype)[:, None])
    else:
        from bitsandbytes.functional import dequantize_4bit

        wide = dequantize_4bit(weight.data, weight.quant_state)
    return wide
