"""How a machine is shared out. A slot is one worker process, which runs one task at a time."""

import os
import socket
import sys
from collections.abc import Collection

from pctl.shared import machine
from pctl.shared.records.tasks import Task
from pctl.shared.settings import QUIET_LIBRARIES, Settings
from pctl.shared.spec import Spec
from pctl.shared.steps import QUEUES, STEPS, Queue
from pctl.shared.store import Store


class Slot(Spec):
    queues: tuple[Queue, ...]
    gpu: str = ""
    device: str = "cpu"
    threads: int

    def command(self, *flags: str) -> list[str]:
        return [sys.executable, "-P", "-m", "pctl.worker.runtime.serve", self.model_dump_json(), *flags]

    def step_environment(self, settings: Settings) -> dict[str, str]:
        defaults = QUIET_LIBRARIES | {"OMP_NUM_THREADS": str(self.threads)}
        return defaults | dict(settings.environment) | {"CUDA_VISIBLE_DEVICES": self.gpu}


def worker_environment(settings: Settings) -> dict[str, str]:
    # CELERY_BROKER_URL and its like would override the settings that pctl gives Celery.
    inherited = {name: value for name, value in settings.environment.items() if not name.startswith("CELERY_")}
    return inherited | {"PCTL_STORE": settings.store, "PCTL_CACHE": str(settings.cache)}


class WorkerInfo(Spec):
    """What a living worker says of itself in the store."""

    name: str
    queues: tuple[Queue, ...]
    device: str
    steps: dict[str, int]
    """The version of each step that it can run."""

    def can_run(self, task: Task) -> bool:
        return task.queue in self.queues and self.steps.get(task.step) == task.version


def slots_for(settings: Settings, queues: Collection[Queue] = QUEUES) -> list[Slot]:
    """A slot for each GPU and one for the cpu queue; without a GPU, one for both, as they would fight for the cores.

    LLM tasks mostly wait, so they get a slot of their own, where there is an endpoint to call.
    """
    cards = machine.gpus(settings.environment.get("CUDA_VISIBLE_DEVICES")) if "gpu" in queues else []
    on_cpu = tuple(queue for queue in queues if queue == "cpu" or (queue == "gpu" and not cards))
    threads = max(1, machine.cores() // max(1, len(cards) + bool(on_cpu)))
    slots = [Slot(queues=("gpu",), gpu=card.id, device=card.name, threads=threads) for card in cards]
    slots += [Slot(queues=on_cpu, threads=threads)] if on_cpu else []
    return slots + ([Slot(queues=("llm",), threads=1)] if "llm" in queues and settings.llm else [])


def step_versions() -> dict[str, int]:
    return {name: step.version for name, step in STEPS.items()}


def worker_info(slot: Slot) -> WorkerInfo:
    host = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in socket.gethostname())
    return WorkerInfo(
        name=f"{host.strip('-') or 'host'}.{os.getpid()}", queues=slot.queues, device=slot.device, steps=step_versions()
    )


def announce(store: Store, worker: WorkerInfo) -> None:
    store.put(f"workers/{worker.name}", worker.encode())


def withdraw(store: Store, worker: WorkerInfo) -> None:
    store.delete(f"workers/{worker.name}")


def living_workers(store: Store, settings: Settings) -> list[WorkerInfo]:
    entries = [entry for entry in store.list("workers") if entry.modified > store.now() - settings.silence]
    return [worker for entry in entries if (worker := store.read(f"workers/{entry.name}", WorkerInfo))]
