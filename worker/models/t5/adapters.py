"""A member's two adapters, each in a folder of its own in peft's form. Saved as one stack, LoRA would be lost."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, PromptTuningConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load_file, save_file

from pctl.shared.errors import StepError
from pctl.shared.params.t5 import Lora
from pctl.worker.models.t5.projection import ADAPTER
from pctl.worker.work import Pretrained

LORA, PROMPT = "lora", "prompt"
_WEIGHTS = "adapter_model.safetensors"
_TASK = "SEQ_2_SEQ_LM"


def new_lora(t5: Any, settings: Lora) -> Any:
    """Put untrained LoRA layers into `t5`, freeze the rest, and return peft's wrapper of it."""
    config = LoraConfig(
        task_type=_TASK,
        r=settings.rank,
        lora_alpha=settings.alpha,
        lora_dropout=settings.dropout,
        target_modules=list(settings.modules),
    )
    return get_peft_model(t5, config)


def save_lora(wrapper: Any, base: Pretrained, member: Path) -> None:
    config = replace(wrapper.peft_config[ADAPTER], inference_mode=True, **_origin(base))
    # peft holds these in a set, whose order would give equal adapters different hashes.
    config.target_modules = sorted(config.target_modules)
    config.save_pretrained(member / LORA)
    # Left to itself, peft asks the hub whether the vocabulary was resized.
    save_file(get_peft_model_state_dict(wrapper, save_embedding_layers=False), member / LORA / _WEIGHTS)


def load_lora(t5: Any, member: Path, settings: Lora) -> None:
    """Put the member's LoRA into `t5`, frozen. It is merged only into plain weights: quantising would wipe it out."""
    try:
        # peft draws weights before it loads them, which must not move a host program's random numbers.
        with torch.random.fork_rng(devices=[]):
            wrapper = PeftModel.from_pretrained(t5, member / LORA, torch_device=str(t5.device))
    except RuntimeError as error:
        if "size mismatch" not in str(error):
            raise
        raise StepError("The member's adapter does not fit this base. Use the base that it was trained on.") from error
    if settings.quantization == "none":
        with warnings.catch_warnings():
            # It is about the config of a model that is to be saved, and this one never is.
            warnings.filterwarnings("ignore", "Input and output embeddings are no longer tied")
            wrapper.merge_and_unload()


def save_prompt(prompt: torch.Tensor, config: Any, base: Pretrained, member: Path) -> None:
    PromptTuningConfig(
        task_type=_TASK,
        inference_mode=True,
        num_virtual_tokens=len(prompt),
        num_transformer_submodules=1,  # The encoder alone.
        token_dim=config.d_model,
        num_attention_heads=config.num_heads,
        num_layers=config.num_layers,
        **_origin(base),
    ).save_pretrained(str(member / PROMPT))
    save_file({"prompt_embeddings": prompt.detach()}, member / PROMPT / _WEIGHTS)


def load_prompt(member: Path) -> torch.Tensor:
    return load_file(member / PROMPT / _WEIGHTS)["prompt_embeddings"]


def _origin(base: Pretrained) -> dict[str, Any]:
    """A local folder's path means nothing on another machine."""
    local = Path(base.location).is_dir()
    return {"base_model_name_or_path": None if local else base.location, "revision": base.revision}
