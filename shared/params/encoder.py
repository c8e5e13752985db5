"""The settings of an encoder's two stages, as a recipe and `--set` give them."""

from pydantic import Field

from pctl.shared.member import Preparation
from pctl.shared.params.training import Training


class EncoderTraining(Training):
    max_tokens: int = Field(default=256, ge=8, le=8192)
    """The longest row, special tokens included. A base with fewer positions lowers it."""


class Finetune(EncoderTraining):
    lowercase: bool = True
    collapse_whitespace: bool = True
    prior_bias: bool = True
    """Start each label's output at its log-odds in the training rows."""

    @property
    def preparation(self) -> Preparation:
        return Preparation(lowercase=self.lowercase, collapse_whitespace=self.collapse_whitespace)


class Pretrain(EncoderTraining):
    epochs: int = Field(default=0, ge=0, le=1000)
    """0 switches the stage off."""
    mask_share: float = Field(default=0.15, gt=0, lt=1)
    """The share of each row's tokens that the model has to guess."""
