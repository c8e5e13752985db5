"""Fitting encoders with the faster modules of `kernels.py`, for scoring only."""

from collections.abc import Sequence
from functools import partial
from typing import cast

from torch import nn
from transformers.activations import GELUActivation

from pctl.worker.models.encoder.packed import can_pack
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.kernels import CastLinear, ExactLinear, FrozenLinear, has_onednn, replace_modules
from pctl.worker.models.loading import Model, output_layer


def tune_for_scoring(models: nn.ModuleList, hardware: Hardware, *, lay_out: bool) -> None:
    """The models must then run under `hardware.autocast()`, and can no longer be trained or saved.

    The residual stream, the layer norms and the output layer stay in fp32, which keeps bf16's scores close to fp32's.
    Laying the weights out copies them, which a few rows do not repay.
    """
    for model in cast(Sequence[Model], models):
        replace_modules(model, nn.Linear, partial(_exact_if, output_layer(model)))
        tune_layers(model.base_model.encoder.layer if can_pack(model) else model.base_model, hardware, lay_out=lay_out)


def _exact_if(output: nn.Linear, linear: nn.Linear) -> nn.Module:
    return ExactLinear(linear) if linear is output else linear


def tune_layers(layers: nn.Module, hardware: Hardware, *, lay_out: bool) -> None:
    if not has_onednn(hardware):
        replace_modules(layers, nn.Linear, lambda linear: CastLinear(linear, hardware.dtype))
        return
    replace_modules(layers, nn.Linear, lambda linear: FrozenLinear(linear, hardware.dtype, lay_out=lay_out))
    for layer in cast(Sequence[Model], layers if isinstance(layers, nn.ModuleList) else ()):
        if type(getattr(layer.intermediate, "intermediate_act_fn", None)) is GELUActivation:
            layer.intermediate = layer.intermediate.dense
            layer.intermediate.activation = "gelu"
