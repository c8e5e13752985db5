"""Loading a frozen T5 base, once its config has shown that it fits."""

import logging
import math
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil
import torch
from transformers import AutoModelForSeq2SeqLM, BitsAndBytesConfig

from pctl.shared.errors import MachineError, StepError
from pctl.shared.params.t5 import Lora, Quantization
from pctl.shared.params.t5_memory import refusal
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.loading import explained, load_config, refuse_missing
from pctl.worker.work import Pretrained


def load_base(base: Pretrained, settings: Lora, hardware: Hardware) -> Any:
    config = load_config(base)
    if reason := refusal(
        base.location, config.to_dict(), settings, _memory(hardware), bf16=hardware.precision == "bf16"
    ):
        raise (MachineError if config.model_type == "t5" else StepError)(reason)
    import_bitsandbytes()
    with explained(base):
        t5, found = AutoModelForSeq2SeqLM.from_pretrained(
            base.location,
            revision=base.revision,
            # Quantised from the same values in either precision, the base is the one that the adapters were trained on.
            dtype=hardware.dtype if settings.quantization == "none" else torch.bfloat16,
            device_map={"": hardware.device},
            use_kernels=False,
            quantization_config=_quantization_config(settings.quantization, hardware),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    refuse_missing(base, set(found["missing_keys"]))
    for weight in t5.parameters():
        if weight.is_floating_point():
            weight.data = weight.data.to(hardware.dtype)
        elif settings.quantization == "4bit":
            weight.quant_state.dtype = hardware.dtype
    return t5.requires_grad_(False)


def import_bitsandbytes() -> None:
    """Import it before peft does, with `kernels` out of its sight.

    On a CPU with bf16, it would otherwise download native code from the hub and run it. pctl never calls that code.
    """
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    kernels = sys.modules.pop("kernels", None)
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        import_module("bitsandbytes")
    finally:
        del sys.modules["kernels"]
        if kernels:
            sys.modules["kernels"] = kernels


def _quantization_config(quantization: Quantization, hardware: Hardware) -> BitsAndBytesConfig | None:
    if quantization == "8bit":
        return BitsAndBytesConfig(load_in_8bit=True, llm_int8_threshold=0.0)
    if quantization == "4bit":
        return BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=hardware.dtype)
    return None


def _memory(hardware: Hardware) -> int:
    """All of the device's, not what is free just now: a refusal is final."""
    if hardware.device.type == "cuda":
        return int(torch.cuda.get_device_properties(hardware.device).total_memory)
    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.exists() else "max"
    return int(min(psutil.virtual_memory().total, math.inf if limit == "max" else int(limit)))
