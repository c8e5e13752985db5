"""Loading a frozen T5 base, once its config has shown that it fits."""

from typing import Any

import psutil
import torch
from transformers import BitsAndBytesConfig, T5ForConditionalGeneration

from pctl.shared.errors import StepError
from pctl.shared.params.t5 import Lora, Quantization
from pctl.shared.t5_memory import refusal
from pctl.worker.encoder.loading import _config, _explained, _refuse
from pctl.worker.hardware import Hardware
from pctl.worker.members import release_member
from pctl.worker.work import Pretrained


def load_base(base: Pretrained, settings: Lora, hardware: Hardware) -> Any:
    config = _config(base)
    if reason := refusal(
        base.location, config.to_dict(), settings, _memory(hardware), bf16=hardware.precision == "bf16"
    ):
        raise StepError(reason)
    release_member()
    with _explained(base):
        t5, found = T5ForConditionalGeneration.from_pretrained(
            base.location,
            revision=base.revision,
            dtype=hardware.dtype,
            device_map={"": hardware.device},
            quantization_config=quantization_config(settings.quantization, hardware),
            use_safetensors=True,
            output_loading_info=True,
        )
    _refuse(base, set(found["missing_keys"]))
    return t5.requires_grad_(False)


def quantization_config(quantization: Quantization, hardware: Hardware) -> BitsAndBytesConfig | None:
    if quantization == "8bit":
        return BitsAndBytesConfig(load_in_8bit=True, llm_int8_threshold=0.0)
    if quantization == "4bit":
        return BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=hardware.dtype)
    return None


def _memory(hardware: Hardware) -> int:
    """All of the device's, not what is free just now: a refusal is final."""
    if hardware.device.type == "cuda":
        return int(torch.cuda.get_device_properties(hardware.device).total_memory)
    return int(psutil.virtual_memory().total)
