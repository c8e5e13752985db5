"""The settings of a T5's two stages, as a recipe and `--set` give them. The defaults are the paper's."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import fold
from pctl.shared.params.common import Preparation
from pctl.shared.params.training import Training
from pctl.shared.spec import Spec

NONE = "none"
"""What a T5 writes for a text without labels."""

Quantization = Literal["8bit", "4bit", "none"]
Decoding = Literal["constrained", "free"]


class T5Training(Training):
    # The paper names neither, so these are the defaults of the transformers trainer.
    warmup: float = Field(default=0.0, ge=0, le=1)
    schedule: Literal["cosine", "linear", "constant"] = "linear"


class Lora(T5Training):
    """The first stage, and what the second stage and the member take over from it."""

    epochs: int = Field(default=5, ge=1, le=1000)
    batch_size: int = Field(default=8, ge=1, le=65536)
    learning_rate: float = Field(default=1e-3, gt=0, le=10)
    weight_decay: float = Field(default=0.0, ge=0, le=1)
    rank: int = Field(default=16, ge=1, le=1024)
    alpha: int = Field(default=32, ge=1, le=65536)
    dropout: float = Field(default=0.05, ge=0, le=0.9)
    modules: tuple[Literal["q", "k", "v", "o"], ...] = Field(default=("q", "v"), min_length=1)
    """The projections of every attention layer that get an adapter."""

    prompt: str = Field(default="which persuasion techniques are in this text? text: ", pattern=r"\S")
    names: dict[str, str] = Field(default_factory=dict)
    """What the T5 writes for a label, where that is not the paper's name, or else the label in lower case."""
    label_order: Literal["kept", "shuffled"] = "kept"
    lowercase: bool = True
    max_tokens: int = Field(default=256, ge=8, le=2048)
    """The longest input, prompt included."""

    quantization: Quantization = "8bit"
    gradient_checkpointing: bool | Literal["auto"] = "auto"
    """`auto` switches it on from FLAN-T5-large up."""

    @property
    def preparation(self) -> Preparation:
        return Preparation(lowercase=self.lowercase, collapse_whitespace=True)

    def names_for(self, labels: Sequence[str]) -> list[str]:
        """The name of each label. Raises InputError for names that clash or belong to no label."""
        known = {fold(label) for label in labels}
        if stray := [label for label in self.names if fold(label) not in known]:
            raise InputError(f"lora.names has {stray[0]!r}, which is not a label. The labels are: {'; '.join(labels)}.")
        # A key that a user spelt in another way comes after the recipe's, and wins.
        given = {fold(label): name for label, name in (*_paper_names().items(), *self.names.items())}
        names = [" ".join(given.get(fold(label), label.lower().replace(",", " ")).split()) for label in labels]
        owners = {NONE: "a text without labels"}
        for label, name in zip(labels, names, strict=True):
            cure = f"Give it another under lora.names, as in --set 'lora.names.{label}=NAME'."
            if not name or "," in fold(name):
                raise InputError(f"The T5 name of {label!r} is empty or has a comma, which separates names. {cure}")
            if owner := owners.get(fold(name)):
                raise InputError(f"The T5 name of {label!r}, {name!r}, already stands for {owner}. {cure}")
            owners[fold(name)] = repr(label)
        return names


class PromptTune(T5Training):
    """The second stage, and how the member decodes."""

    epochs: int = Field(default=1, ge=0, le=1000)
    """0 gives a member with LoRA alone."""
    batch_size: int = Field(default=32, ge=1, le=65536)
    learning_rate: float = Field(default=0.1, gt=0, le=10)
    weight_decay: float = Field(default=1e-5, ge=0, le=1)
    soft_tokens: int = Field(default=10, ge=1, le=512)
    """They start as the first tokens of the prompt, and take its place."""

    decoding: Decoding = "constrained"
    min_branch: float = Field(default=0.2, ge=0.001, le=1)
    """Constrained decoding follows each list of labels likelier than this, and estimates the rest of others."""
    max_new_tokens: int = Field(default=20, ge=1, le=512)
    """Where free decoding stops."""


class LoraParams(Spec):
    settings: Lora
    seed: int
    labels: list[str]


class PromptTuneParams(Spec):
    settings: PromptTune
    seed: int


def _paper_names() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("t5_names.toml").read_text(encoding="utf-8"))
