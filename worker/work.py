"""All that a step is given. A step is a function from `Work[Params]` to its `Report`, so tests call it directly."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pctl.shared.settings import Llm
from pctl.worker.model_cache import ModelCache


class Progress(Protocol):
    def __call__(self, done: int = 0, total: int = 0, *, phase: str = "", loss: float | None = None) -> None:
        """Call it throughout anything that can take minutes: a step that stays silent counts as hung.

        Without `phase`, the counts are those of the step's main work, from which its time left is estimated. Other
        work gives its name, such as "tokenising", and needs no counts.
        """


def no_progress(done: int = 0, total: int = 0, *, phase: str = "", loss: float | None = None) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Pretrained:
    """The arguments of `from_pretrained`: a local folder, or a name on the hub with its commit."""

    location: str
    revision: str | None = None


@dataclass(frozen=True, kw_only=True)
class Work[P]:
    params: P
    inputs: Mapping[str, Path]
    """Read-only files and folders. Equal content has an equal path, so a path can key a cache of loaded models."""
    out: Path
    """An empty folder. What the step leaves there is the task's result."""
    base: Pretrained | None = None
    llm: Llm | None = None
    model_cache: ModelCache | None = None
    """For what is slow to derive from the inputs, and worth keeping on this machine."""
    progress: Progress = no_progress
    checkpoints: Mapping[str, Path] = field(default_factory=dict)
    """By name, the latest files that earlier attempts at this task gave to `save_checkpoint`."""
    save_checkpoint: Callable[[Path], None] = lambda path: None
    """Move a file into the store under its name, to outlive this attempt: a checkpoint, or a reply that was paid for.

    It returns at once, takes the file away, and may be called from any thread.
    """
    checkpoint_seconds: float = float("inf")

    def numbered(self, name: str) -> list[Path]:
        """The inputs `name.0`, `name.1` and so on."""
        count = sum(key.startswith(f"{name}.") for key in self.inputs)
        return [self.inputs[f"{name}.{number}"] for number in range(count)]
