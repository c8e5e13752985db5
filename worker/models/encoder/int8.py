"""A packed encoder's matrix products in 8-bit integers, which a CPU does at twice the rate of bf16.

A few channels of an encoder's activations are tens of times larger than the rest. So each channel is centred, and half
of its spread is moved into the weights (SmoothQuant, Xiao et al. 2023). Each token then gets a scale of its own, so no
input is ever clipped, however unlike the calibration texts it is.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import NamedTuple, cast

import torch
from torch import nn
from transformers.activations import GELUActivation

from pctl.worker.models.encoder.attention import projections
from pctl.worker.models.encoder.packed import can_pack
from pctl.worker.models.hardware import Hardware, cpu_has
from pctl.worker.models.kernels import has_onednn, passes
from pctl.worker.models.loading import Model

Tensors = Mapping[str, torch.Tensor]

_LOWEST_GELU = -0.17


def can_convert(model: Model) -> bool:
    if not (can_pack(model) and has_onednn(Hardware.choose("fp32")) and _products_work()):
        return False
    return type(model.base_model.encoder.layer[0].intermediate.intermediate_act_fn) is GELUActivation


def weight_limit() -> int:
    """Without VNNI, two products are first added in 16 bits, which weights beyond 63 could overflow."""
    return 127 if cpu_has("avx512_vnni") else 63


@cache
def _products_work() -> bool:
    """Against whole numbers, which the operator must multiply exactly. The first row and column are the largest."""
    generator, limit = torch.Generator().manual_seed(0), weight_limit()
    levels = torch.randint(0, 256, (16, 256), generator=generator)
    weight = torch.randint(-limit, limit + 1, (64, 256), generator=generator)
    levels[0], levels[:, 0], weight[0] = 255, 255, limit
    ones, zeros = torch.ones(256), torch.zeros(64)
    parts = dict(zip(_PARTS, (ones, 0 * ones, weight.to(torch.int8), zeros + 1, zeros, zeros), strict=True))

    def found() -> torch.Tensor:
        outputs: torch.Tensor = _Int8Linear(parts, torch.float32, after_gelu=True)(levels.float())
        return outputs

    return passes("products in int8", found, (levels @ weight.T).float(), 0)


def convert(models: nn.ModuleList, watched: nn.ModuleList, calibrate: Callable[[], object]) -> dict[str, torch.Tensor]:
    """What `install` needs. `calibrate` must run typical rows through `watched`, a copy of `models`."""
    seen: dict[str, _Seen] = {}

    def note(name: str, _module: nn.Module, inputs: Sequence[torch.Tensor]) -> None:
        # DeBERTa's positions come after the tokens, and are not converted.
        seen.setdefault(name, _Seen(inputs[0].mean(0), inputs[0].var(0)))

    with ExitStack() as hooks:
        for name, site in _sites(watched):
            hooks.enter_context(site.linears[0].register_forward_pre_hook(partial(note, name)))
        calibrate()
    return {
        f"{name}.{part}": tensor
        for name, site in _sites(models)
        for part, tensor in _quantised(site, seen[name]).items()
    }


def install(models: nn.ModuleList, tensors: Tensors, attention_dtype: torch.dtype) -> None:
    for name, site in list(_sites(models)):
        parts = {part: tensors[f"{name}.{part}"] for part in _PARTS}
        dtype = attention_dtype if site.attribute == "all_three" else torch.float32
        setattr(site.parent, site.attribute, _Int8Linear(parts, dtype, after_gelu=site.after_gelu))


class _Site(NamedTuple):
    parent: nn.Module
    attribute: str
    linears: Sequence[nn.Linear]
    after_gelu: bool = False


class _Seen(NamedTuple):
    mean: torch.Tensor
    variance: torch.Tensor


def _sites(models: nn.ModuleList) -> Iterator[tuple[str, _Site]]:
    """Each product once, though members may share its layer."""
    layers = (layer for model in cast(Sequence[Model], models) for layer in model.base_model.encoder.layer)
    for number, layer in enumerate(dict.fromkeys(layers)):
        attention, up = layer.attention, layer.intermediate
        yield f"{number}.in", _Site(attention.self, "all_three", projections(attention.self))
        yield f"{number}.out", _Site(attention.output, "dense", [attention.output.dense])
        yield f"{number}.up", _Site(up, "dense", [getattr(up, "dense", up)])
        yield f"{number}.down", _Site(layer.output, "dense", [layer.output.dense], after_gelu=True)


_PARTS = ("gain", "shift", "weight", "steps", "offset", "bias")


def _quantised(site: _Site, seen: _Seen) -> Tensors:
    weight, bias = (torch.cat([getattr(linear, part) for linear in site.linears]) for part in ("weight", "bias"))
    # GELU's outputs have a known floor, so they can use all 256 levels above it. Others lie on both sides of 128.
    centre = torch.full_like(seen.mean, _LOWEST_GELU) if site.after_gelu else seen.mean
    reach = (seen.variance + (seen.mean - centre).square()).sqrt()
    strength = weight.square().mean(0).sqrt()
    # The floors are for channels that were silent in calibration, or that no weight reads.
    smoothing = (reach.clamp(min=reach.median() / 4 + 1e-6) / strength.clamp(min=strength.mean() / 16 + 1e-9)).sqrt()
    bias = bias + weight @ seen.mean
    steps = (weight.mul_(smoothing).abs().amax(1) / weight_limit()).clamp(min=1e-12)
    levels = weight.div_(steps[:, None]).round_()
    # By this, a typical input gives the exact output, whatever the rounding did to the weights.
    bias -= steps * (levels @ ((seen.mean - centre) / smoothing))
    offset = steps * levels.sum(1) * (0 if site.after_gelu else -128)
    return dict(
        zip(_PARTS, (1 / smoothing, -centre / smoothing, levels.to(torch.int8), steps, offset, bias), strict=True)
    )


class _Int8Linear(nn.Module):
    def __init__(self, parts: Tensors, dtype: torch.dtype, *, after_gelu: bool) -> None:
        super().__init__()
        self.gain, self.shift, weight, self.steps, self.offset, bias = (parts[part] for part in _PARTS)
        self.laid_out = torch.ops.onednn.qlinear_prepack(weight, [1024, weight.shape[1]])
        self.bias, self.zeros = bias.to(dtype), torch.zeros(len(weight), dtype=torch.int64)
        self.after_gelu = after_gelu
        self.rounding = torch.full_like(self.gain, 0.5 if after_gelu else 128.5)  # As a scalar, it is not vectorised.

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # Nothing else reads GELU's output, so the widest tensor is worked on where it lies.
        smooth = torch.addcmul(self.shift, inputs, self.gain, out=inputs if self.after_gelu else None)
        reach = smooth.amax(1, keepdim=True)
        step = reach / 255 if self.after_gelu else torch.maximum(reach, -smooth.amin(1, keepdim=True)) / 127
        step += 1e-30
        # By way of int16, the cast is vectorised. The operator has no fast kernel for signed inputs.
        levels = torch.addcmul(self.rounding, smooth, 1 / step, out=smooth).to(torch.int16).to(torch.uint8)
        outputs = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.laid_out, self.steps, self.zeros, self.offset, 1.0, 0, self.bias.dtype, "none", [], ""
        )
        return torch.addcmul(self.bias, outputs, step.to(outputs.dtype), out=outputs)
