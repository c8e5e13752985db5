"""How a machine is shared out. A slot is one worker process, which runs one task at a time."""

import os
import socket
import sys
from collections.abc import Collection

from pctl.scheduler import routes
from pctl.shared import machine
from pctl.shared.settings import QUIET_LIBRARIES, Settings
from pctl.shared.spec import Spec
from pctl.shared.steps import QUEUES, Queue
from pctl.shared.store import Store


class Slot(Spec):
    queues: tuple[Queue, ...]
    gpu: str = ""
    """Its card, as CUDA_VISIBLE_DEVICES takes it."""
    gpu_uuid: str = ""
    device: str = "cpu"
    note: str = ""
    """Why models run on the CPU, or on fewer cards than the machine has."""
    threads: int

    def routes(self, store: Store, settings: Settings) -> tuple[str, ...]:
        return routes.served(store, self.queues, settings.llm)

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
    routes: tuple[str, ...]
    device: str
    note: str


def slots_for(settings: Settings, queues: Collection[Queue] = QUEUES) -> list[Slot]:
    """A slot for each GPU and one for the cpu queue; without a GPU, one for both, as they would fight for the cores.

    LLM tasks mostly wait, so they get a slot of their own, where there is an endpoint to call.
    """
    cards, problems = find_gpus(settings) if "gpu" in queues else machine.Gpus()
    on_cpu = tuple(queue for queue in queues if queue == "cpu" or (queue == "gpu" and not cards))
    threads = max(1, machine.cores() // max(1, len(cards) + bool(on_cpu)))
    slots = [
        Slot(
            queues=("gpu",), gpu=card.id, gpu_uuid=card.uuid, device=card.name, note=" ".join(problems), threads=threads
        )
        for card in cards
    ]
    slots += [Slot(queues=on_cpu, note=why_cpu(settings) if "gpu" in on_cpu else "", threads=threads)] if on_cpu else []
    return slots + ([Slot(queues=("llm",), threads=1)] if "llm" in queues and settings.llm else [])


def find_gpus(settings: Settings) -> machine.Gpus:
    return machine.find_gpus(settings.environment.get("CUDA_VISIBLE_DEVICES"))


def why_cpu(settings: Settings) -> str:
    """For a machine with no usable GPU."""
    if problems := find_gpus(settings).problems:
        return " ".join(["Models run on the CPU.", *problems])
    hidden = "CUDA_VISIBLE_DEVICES" in settings.environment
    return f"Models run on the CPU, as {'CUDA_VISIBLE_DEVICES names no GPU' if hidden else 'there is no NVIDIA GPU'}."


def host_name() -> str:
    host = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in socket.gethostname())
    return host.strip("-") or "host"


def worker_info(store: Store, settings: Settings, slot: Slot) -> WorkerInfo:
    name, served = f"{host_name()}.{os.getpid()}", slot.routes(store, settings)
    return WorkerInfo(name=name, queues=slot.queues, routes=served, device=slot.device, note=slot.note)


def announce(store: Store, worker: WorkerInfo) -> None:
    store.put(f"workers/{worker.name}", worker.encode())


def withdraw(store: Store, worker: WorkerInfo) -> None:
    store.delete(f"workers/{worker.name}")


def living_workers(store: Store, settings: Settings) -> list[WorkerInfo]:
    entries = [entry for entry in store.list("workers") if entry.modified > store.now() - settings.silence]
    return [worker for entry in entries if (worker := store.read_if_intact(f"workers/{entry.name}", WorkerInfo))]
