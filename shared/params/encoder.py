"""The settings of an encoder's two stages, as a recipe and `--set` give them."""

from operator import not_
from typing import Literal

from pydantic import Field

from pctl.shared.params.common import Preparation
from pctl.shared.params.training import Training
from pctl.shared.spec import Spec


class EncoderTraining(Training):
    max_tokens: int = Field(default=256, ge=8, le=8192)
    """The longest row, special tokens included. A base with fewer positions lowers it."""


class Finetune(EncoderTraining):
    lowercase: bool = True
    collapse_whitespace: bool = True
    prior_bias: bool = True
    """Start each label's output at its log-odds in the training rows."""
    pooling: Literal["first", "tokens"] = "first"
    """Whether the labels are read off the first token, or off every token and their odds added up."""
    head_pace: float = Field(default=1.0, gt=0, le=1000)
    """The new layers' learning rate, as a multiple of the encoder's."""
    token_loss: bool = False
    """With `pooling = "first"`, also teach the labels to the tokens below the last layer."""
    layers: int = Field(default=0, ge=0, le=1000)
    """How many of the base's layers to keep, from the bottom. 0 keeps all."""
    frozen_share: float = Field(default=0.0, ge=0, lt=1)
    """The share of those that stays as it is, with the embeddings. At least six layers are trained."""

    def frozen_layers(self, count: int) -> int:
        return max(0, min(round(count * self.frozen_share), count - 6))

    @property
    def preparation(self) -> Preparation:
        return Preparation(lowercase=self.lowercase, collapse_whitespace=self.collapse_whitespace)


class Pretrain(EncoderTraining):
    epochs: int = Field(default=0, ge=0, le=1000)
    """0 switches the stage off."""
    mask_share: float = Field(default=0.15, gt=0, lt=1)
    """The share of each row's tokens that the model has to predict."""


class FinetuneParams(Spec):
    settings: Finetune
    seed: int
    labels: list[str]
    span_weight: float = Field(default=0.0, exclude_if=not_)
    """Of the loss on the spans, beside 1 for that on the labels. The input `spans` has them, by their row's text."""
    keeps_head: bool = Field(default=False, exclude_if=not_)
    """Whether the base is already a classifier for these labels, whose output layer is trained further."""


class PretrainParams(Spec):
    settings: Pretrain
    seed: int
    preparation: Preparation
