"""A task is a step with its parameters and inputs. Equal tasks have equal keys, so each runs once."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, JsonValue

from pctl.shared.records.files import FileName, Stored
from pctl.shared.spec import Spec, canonical, digest
from pctl.shared.steps import STEPS, Queue, Step


class Output(Spec):
    """What another task will make: one file, or its whole folder."""

    task: str
    name: FileName = ""


class HubModel(Spec):
    """A base model that each worker downloads for itself."""

    hub: str
    revision: str


Source = Output | Stored | HubModel


class Task(Spec):
    key: str
    step: str
    version: int
    params: dict[str, Any]
    inputs: dict[str, Source]
    queue: Queue
    title: str
    """Tells the task from the others of its step, for people. Like the queue, it is no part of the key."""
    cost: float = 1.0
    """How much work it is beside the job's other tasks of its step, in any unit. It serves the time left."""

    @classmethod
    def of[P: Spec](cls, step: Step[P, Any], params: P, inputs: Mapping[str, Source], title: str = "") -> Self:
        plain = params.model_dump(mode="json")
        sources = {name: source.model_dump() for name, source in inputs.items()}
        key = digest(canonical([step.name, step.version, plain, sources]))[:32]
        return cls(
            key=key,
            step=step.name,
            version=step.version,
            params=plain,
            inputs=dict(inputs),
            queue=step.queue,
            title=title,
        )

    def params_as[P: Spec](self, step: Step[P, Any]) -> P:
        return step.params.model_validate(self.params)

    @property
    def needs(self) -> set[str]:
        return {source.task for source in self.inputs.values() if isinstance(source, Output)}

    @property
    def is_known(self) -> bool:
        """Whether this version of pctl would give the result that the key stands for."""
        return self.step in STEPS and STEPS[self.step].version == self.version


class Result(Spec):
    model_config = ConfigDict(extra="ignore")  # A later version of pctl may say more.

    output: Stored
    inputs: dict[str, str]
    """The hash of each input that another task made. The result is good only while they hold."""
    report: dict[str, JsonValue]
    job: str
    attempt: int
