"""The settings and the report of the training loop, which every stage that trains has."""

from typing import Literal

from pydantic import Field

from pctl.shared.params.common import Precision, RowsReport
from pctl.shared.spec import Spec


class Training(Spec):
    epochs: int = Field(default=7, ge=1, le=1000)
    batch_size: int = Field(default=16, ge=1, le=65536)
    """Rows for each update of the weights, however many of them fit in memory at once."""
    learning_rate: float = Field(default=3e-5, gt=0, le=10)
    weight_decay: float = Field(default=0.01, ge=0, le=1)
    """Of matrices only: biases and layer norms do not decay."""
    warmup: float = Field(default=0.1, ge=0, le=1)
    """The share of the steps over which the learning rate climbs to its peak."""
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    max_grad_norm: float = Field(default=1.0, ge=0, le=1e6)
    """A longer gradient is scaled down to this length. 0 switches that off."""
    precision: Precision = "auto"


class TrainingReport(RowsReport):
    steps: int
    loss: list[float] = []
    """The mean in each epoch."""
    tokens: int = 0
    seconds: float = 0.0
    precision: str | None = None
    micro_batch: int = 0
    """The rows that fitted in memory at once."""
    resumed_at: int = 0
    constant_loss: float | None = None
    """The loss of giving every row each label's share of the rows, where the objective has such a thing."""

    @property
    def underfits(self) -> bool:
        """Whether training ended barely below that."""
        return bool(self.constant_loss and self.loss[-1] > 0.95 * self.constant_loss)
