"""The one training loop. A step hands it a model and an objective.

A step's rows and random numbers follow from the seed and the step's number alone. So a checkpoint needs no generator's
state, and a resumed run on a CPU ends with the very weights of an unbroken one.
"""

import logging
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from pctl.shared.errors import StepError
from pctl.shared.params.training import Training, TrainingReport
from pctl.worker.models.hardware import Hardware, within_memory
from pctl.worker.work import Work

CHECKPOINT = "checkpoint.safetensors"
LOOK_SECONDS = 1.0
"""Between looks at the loss. Each look waits for a GPU to finish its queue."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Objective:
    loss: Callable[[list[int]], torch.Tensor]
    """The *sum* of the loss terms of the rows with these numbers.

    It runs under autocast, and must draw any random numbers from torch's global generator.
    """
    terms: Sequence[int]
    """How many terms each row adds to that sum: known labels, or target tokens. A batch's loss is their mean."""
    tokens: Sequence[int]
    """For each row, its length, for the report."""
    lr_multipliers: Mapping[torch.Tensor, float] = field(default_factory=dict)
    """The multiple of the learning rate at which a weight learns, where it is not 1."""


def train(
    model: torch.nn.Module, objective: Objective, settings: Training, *, seed: int, work: Work[Any]
) -> TrainingReport:
    """Train, in place, the parameters that require a gradient, and leave the model in evaluation mode.

    They must be fp32, and on the device of `Hardware.choose(settings.precision)`.
    """
    if not objective.terms:
        raise StepError("There are no rows to train on.")
    started = time.monotonic()
    work.progress(phase="starting to train")
    run = _Run(model, objective, settings, seed)
    if CHECKPOINT in work.checkpoints:
        run.restore(load_file(work.checkpoints[CHECKPOINT]))
    resumed_at = run.step
    model.train()
    _finish(run, work)
    model.eval()
    work.progress(phase="saving the model")
    return TrainingReport(
        loss=[round(loss, 6) for loss in run.losses.view(settings.epochs, -1).mean(1).tolist()],
        rows=len(objective.terms),
        steps=run.steps,
        tokens=sum(objective.tokens) * settings.epochs,
        seconds=round(time.monotonic() - started, 3),
        precision=run.hardware.precision,
        micro_batch=run.micro_batch,
        resumed_at=resumed_at,
    )


def learning_rates(settings: Training, rows: int) -> list[float]:
    """The rate of each step of a run over that many rows. None is zero, which would waste a batch."""
    steps = math.ceil(rows / settings.batch_size) * settings.epochs
    climb = math.ceil(settings.warmup * steps)
    progress = np.arange(steps - climb) / max(1, steps - climb)
    fall = {"cosine": (1 + np.cos(np.pi * progress)) / 2, "linear": 1 - progress, "constant": np.ones_like(progress)}
    shares = [*((step + 1) / (climb + 1) for step in range(climb)), *fall[settings.schedule].tolist()]
    return [settings.learning_rate * share for share in shares]


def _finish(run: "_Run", work: Work[Any]) -> None:
    looked, saved = -math.inf, time.monotonic()
    for rows in run.batches():
        run.update(rows)
        now, last = time.monotonic(), run.step == run.steps
        save = now - saved >= work.checkpoint_seconds and not last
        if save or last or now - looked >= LOOK_SECONDS:
            work.progress(run.step, run.steps, loss=run.recent_loss())
            looked = now
        if save:
            work.progress(phase="saving a checkpoint")
            # Beside the result, because the system's temporary folder is often too small.
            with tempfile.TemporaryDirectory(dir=work.out.parent) as folder:
                save_file(run.state(), Path(folder, CHECKPOINT))
                work.save_checkpoint(Path(folder, CHECKPOINT))
            saved = time.monotonic()


class _Run:
    def __init__(self, model: torch.nn.Module, objective: Objective, settings: Training, seed: int) -> None:
        self.objective, self.settings, self.seed = objective, settings, seed
        self.hardware = Hardware.choose(settings.precision)
        self.weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        groups = defaultdict(list)
        for weight in self.weights.values():
            groups[settings.weight_decay * (weight.ndim > 1), objective.lr_multipliers.get(weight, 1.0)].append(weight)
        self.optimizer = torch.optim.AdamW(
            [
                {"params": group, "weight_decay": decay, "multiplier": multiplier}
                for (decay, multiplier), group in groups.items()
            ],
            fused=True,
        )
        self.rates = learning_rates(settings, len(objective.terms))
        self.steps = len(self.rates)
        self.losses = torch.zeros(self.steps, device=self.hardware.device)
        self.step = 0
        self.micro_batch = min(settings.batch_size, len(objective.terms))

    def batches(self) -> Iterator[list[int]]:
        """The rows of each step that is still to do."""
        size = self.settings.batch_size
        first_epoch, done = divmod(self.step, self.steps // self.settings.epochs)
        for epoch in range(first_epoch, self.settings.epochs):
            order = np.random.default_rng([self.seed, epoch]).permutation(len(self.objective.terms)).tolist()
            yield from (order[start : start + size] for start in range(done * size, len(order), size))
            done = 0

    def update(self, rows: list[int]) -> None:
        loss = within_memory(lambda: self._gradient(rows), self._halve_micro_batch)
        norm = torch.nn.utils.get_total_norm([w.grad for w in self.weights.values() if w.grad is not None])
        if self.settings.max_grad_norm:
            # The fused kernel divides gradients by this as it reads them, which saves a pass over all of them.
            self.optimizer.grad_scale = (norm / self.settings.max_grad_norm).clamp(min=1)  # type: ignore[attr-defined]
        for group in self.optimizer.param_groups:
            group["lr"] = self.rates[self.step] * group["multiplier"]
        self.optimizer.step()
        self.optimizer.zero_grad()
        # A gradient that is not finite ruins the weights, even where the loss was fine.
        self.losses[self.step] = loss + 0 * norm
        self.step += 1

    def _halve_micro_batch(self) -> bool:
        self.optimizer.zero_grad()
        if self.micro_batch == 1:
            return False
        self.micro_batch = math.ceil(self.micro_batch / 2)
        log.warning("Out of memory: going on with %d rows at a time, and the same batch size.", self.micro_batch)
        return True

    def _gradient(self, rows: list[int]) -> torch.Tensor:
        torch.manual_seed(int(np.random.SeedSequence(self.seed, spawn_key=[self.step]).generate_state(1)[0]))
        terms = max(1, sum(self.objective.terms[row] for row in rows))
        total = torch.zeros((), device=self.hardware.device)
        for start in range(0, len(rows), self.micro_batch):
            with self.hardware.autocast():
                loss = self.objective.loss(rows[start : start + self.micro_batch]) / terms
            loss.backward()
            total += loss.detach()
        return total

    def recent_loss(self) -> float:
        losses = self.losses[: self.step].cpu()
        if not losses.isfinite().all():
            step = int(losses.isfinite().int().argmin()) + 1
            raise StepError(f"The loss turned NaN or infinite at step {step} of {self.steps}. Lower learning_rate.")
        return float(losses[-20:].mean())

    def state(self) -> dict[str, torch.Tensor]:
        state = {"losses": self.losses[: self.step], "micro_batch": torch.tensor(self.micro_batch)}
        for name, weight in self.weights.items():
            parts = {"weight": weight.detach(), **self.optimizer.state.get(weight, {})}
            state |= {f"{name}/{part}": tensor.contiguous() for part, tensor in parts.items()}
        return state

    @torch.no_grad()
    def restore(self, state: dict[str, torch.Tensor]) -> None:
        self.step, self.micro_batch = len(state["losses"]), int(state["micro_batch"])
        self.losses[: self.step] = state["losses"]
        for name, weight in self.weights.items():
            weight.copy_(state[f"{name}/weight"])
            if f"{name}/step" in state:
                parts = ("step", "exp_avg", "exp_avg_sq")
                self.optimizer.state[weight] = {p: state[f"{name}/{p}"].to(weight.device, copy=True) for p in parts}
