"""What the suites share: their options, fresh processes, the pctl command, and tables.

The gpu suite also runs on Python 3.12, so what needs the whole command is imported where it is used.
"""

import multiprocessing
import os
import platform
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import psutil

from pctl.shared.records.model import Model
from tests.benchmarks.matrix import Processor
from tests.benchmarks.watch import watched

HAS_COMMAND = sys.version_info >= (3, 15)


@dataclass(frozen=True, kw_only=True)
class Bench:
    scratch: Path
    """Shared by the suites of one run, and deleted after it."""
    processor: Processor
    data: Path | None
    base: str
    model: Path | None
    student: Path | None
    rows: int
    subset: int
    final: bool
    train_rows: int | None
    epochs: int | None
    skip: str | None
    tiny: bool

    @cached_property
    def local(self):
        """A store with no broker."""
        from tests.system import System

        return as_installed(System(self.scratch))

    def wanted(self, contenders):
        return {name: how for name, how in contenders.items() if not (self.skip and re.search(self.skip, name))}

    def vote(self):
        """The folder of the exported model to score with. The store has it as `vote`."""
        folder = self.model or self.scratch / "vote"
        if not folder.exists():
            memes = self.data / "semeval2021" / "training_set_task1.txt"
            epochs = ["--set", f"epochs={self.epochs}"] if self.epochs else []
            command(self.local, "submit", "train", "--train", memes, "--base", self.base, *epochs, "--wait")
            command(self.local, "models", "export", "default", folder)
        if not self.local.store.list("models/vote"):
            command(self.local, "models", "import", folder, "--name", "vote")
        return folder


def exported(folder):
    """The model, and its members' folders."""
    from pctl.scheduler.registry.exchange import MANIFEST

    model = Model.model_validate_json((folder / MANIFEST).read_bytes())
    if any(member.kind != "encoder" for member in model.members):
        raise SystemExit(f"The peers run only encoders, and {folder} has another kind of member.")
    return model, [folder / f"member-{place + 1}" for place in range(len(model.members))]


def as_installed(system):
    """Without the one thread and the short heartbeat that tests get."""
    del system.env["PCTL_SILENCE_SECONDS"], system.env["OMP_NUM_THREADS"]
    system.env |= {name: value for name, value in os.environ.items() if name == "OMP_NUM_THREADS"}
    return system


def command(system, *arguments):
    """Run pctl. The value is its standard output."""
    from tests.system import PCTL, until

    workers = [process.pid for process in system.started]
    options = {"env": system.env, "cwd": system.folder, "capture_output": True, "text": True}
    run = watched(lambda: subprocess.run([PCTL, *map(str, arguments)], **options), also=workers)
    if run.value.returncode:
        raise SystemExit(f"pctl {' '.join(map(str, arguments))} failed:\n{run.value.stderr}")
    until(lambda: workers or not system.workers())  # Or the next command might find a local worker that is warm.
    return run._replace(value=run.value.stdout.strip())


def reports(system, job, step):
    from pctl.scheduler import task_results

    tasks = system.tasks(job, step)
    assert not any(task.reused for task in tasks), "A result was reused, so the work was not timed."
    return [task_results.require(system.store, task.key).report for task in tasks]


def fresh(function, *arguments, **options):
    """Call it in a new process, so that no contender inherits another's caches, threads or allocator settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def contend(function, *arguments, **options):
    """As `fresh`, with the whole process's time and memory."""
    return watched(lambda: fresh(function, *arguments, **options))


def each(contenders):
    """Call them by name, in turn, and say on standard error whose turn it is."""
    found = {}
    for name, run in contenders.items():
        print(f"Running {name}", file=sys.stderr, flush=True)
        found[name] = run()
    return found


def print_table(title, header, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows)]
    print("", title, "", *lines, sep="\n", flush=True)


def machine(processor):
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
    memory, load = psutil.virtual_memory().total / 2**30, psutil.getloadavg()[0]
    rates = ", ".join(f"{name} {rate / 1e9:,.0f}" for name, rate in processor.rates.items())
    return (
        f"{processor.name}, {memory:.0f} GiB; Python {platform.python_version()}, {versions}; load {load:.1f}.\n"
        f"Matrix rates, in billions of operations a second: {rates}."
    )


def settings_for(bench, stage, epochs):
    """For pctl's step and for its peer alike."""
    return stage.model_dump() | {"epochs": epochs, "precision": bench.processor.precision}
