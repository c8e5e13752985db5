"""Whether a T5 fits in memory, from its config alone, so that it can be refused before its weights are downloaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pctl.shared.params.t5 import Lora, Quantization

CHECKPOINTING_FROM = 500_000_000
"""Parameters. FLAN-T5-base has half as many, and FLAN-T5-large half as many again."""
RESERVE = 10**9
"""Bytes for the libraries, the CUDA context and a few rows' activations. The training loop splits a larger batch."""
QUANTISED_BYTES = {"8bit": 1.0, "4bit": 0.5 + 4 / 64}
"""For each weight. In 4 bits, each block of 64 has an fp32 scale."""


@dataclass(frozen=True)
class Shape:
    """Named, and with defaults, as in a T5's config.json."""

    d_model: int = 512
    d_ff: int = 2048
    num_heads: int = 8
    num_layers: int = 6
    num_decoder_layers: int = 6
    d_kv: int = 64
    vocab_size: int = 32128
    gated: bool = True
    own_head: bool = True

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        names = ("d_model", "d_ff", "num_heads", "num_layers", "d_kv", "vocab_size")
        return cls(
            **{name: config[name] for name in names if name in config},
            num_decoder_layers=config.get("num_decoder_layers") or config.get("num_layers", cls.num_layers),
            gated=config.get("feed_forward_proj", "relu").startswith("gated"),
            # transformers 5 rewrites the first of these as the second.
            own_head=not (config.get("tie_word_embeddings", True) and config.get("scale_decoder_outputs", True)),
        )

    @property
    def attention_layers(self) -> int:
        return self.num_layers + 2 * self.num_decoder_layers

    @property
    def quantisable(self) -> int:
        attention = self.attention_layers * 4 * self.d_model * self.num_heads * self.d_kv
        return attention + (1 + self.gated) * self._feed_forward

    @property
    def parameters(self) -> int:
        """transformers quantises neither the embeddings, nor the head, nor a feed-forward layer's last matrix."""
        return self.quantisable + self._feed_forward + (1 + self.own_head) * self.vocab_size * self.d_model

    @property
    def _feed_forward(self) -> int:
        return (self.num_layers + self.num_decoder_layers) * self.d_model * self.d_ff


FLAN_T5 = {
    "google/flan-t5-xxl": Shape(4096, 10240, 64, 24, 24),
    "google/flan-t5-xl": Shape(2048, 5120, 32, 24, 24),
    "google/flan-t5-large": Shape(1024, 2816, 16, 24, 24),
    "google/flan-t5-base": Shape(768, 2048, 12, 12, 12),
    "google/flan-t5-small": Shape(512, 1024, 6, 8, 8),
}


def needs_checkpointing(shape: Shape, settings: Lora) -> bool:
    asked = settings.gradient_checkpointing
    return shape.parameters >= CHECKPOINTING_FROM if asked == "auto" else asked


def bytes_needed(shape: Shape, settings: Lora, quantization: Quantization, *, bf16: bool) -> int:
    plain = 2 if bf16 else 4
    weights = shape.quantisable * QUANTISED_BYTES.get(quantization, plain)
    weights += (shape.parameters - shape.quantisable) * plain
    adapter = shape.attention_layers * len(settings.modules) * settings.rank
    adapter *= shape.d_model + shape.num_heads * shape.d_kv
    # Each of the adapter's weights has a gradient and two moments, all in fp32.
    return int(weights) + 16 * adapter + RESERVE


def refusal(base: str, config: Mapping[str, Any], settings: Lora, memory: int, *, bf16: bool = True) -> str | None:
    """Why this base cannot be used on a device with `memory` bytes, and what can. None if it fits.

    `bf16=True` gives the lower need, so it is the safe choice where the hardware is not known.
    """
    if config.get("model_type") != "t5":
        return f"{base} is a {config.get('model_type')!r} model, not a T5. Use a base such as google/flan-t5-base."

    def fits(shape: Shape, quantization: Quantization) -> bool:
        return bytes_needed(shape, settings, quantization, bf16=bf16) <= memory

    shape, asked = Shape.of(config), settings.quantization
    if fits(shape, asked):
        return None
    smaller: tuple[Quantization, ...] = ("8bit", "4bit")
    cures = [f"--set lora.quantization={bits}" for bits in smaller if fits(shape, bits)][:1]
    cures += [f"--base {name}" for name, size in FLAN_T5.items() if fits(size, asked)][:1]
    needed = bytes_needed(shape, settings, asked, bf16=bf16)
    return f"{base} needs {needed / 1e9:.1f} GB with quantization={asked}, and there are {memory / 1e9:.1f} GB. " + (
        f"What would fit: {', or '.join(cures)}." if cures else "No FLAN-T5 would fit: use a machine with more memory."
    )
