"""pctl as a user has it: the real command, its own store and cache, and real workers."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psutil

from pctl.scheduler import jobs, slots
from pctl.scheduler.journal import Journal
from pctl.scheduler.status import job_status
from pctl.shared.settings import Settings
from pctl.shared.store import open_store
from tests.processes import family

PCTL = str(Path(sys.executable).with_name("pctl"))
PATIENCE = 180
"""Seconds after which a test gives up. It guards against a hang, and measures nothing."""


class System:
    def __init__(self, folder, **variables):
        self.folder = folder
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PCTL_")}
        ours = {"PCTL_STORE": str(folder / "store"), "PCTL_CACHE": str(folder / "cache"), "OMP_NUM_THREADS": "1"}
        ours["XDG_STATE_HOME"] = str(folder / "state")
        paths = [os.environ.get("PYTHONPATH"), str(Path(__file__).with_name("without_pandas"))]
        ours["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        self.env = inherited | ours | {"PCTL_SILENCE_SECONDS": "6"} | variables
        self.started = []
        self._store = None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.started:
            signal_all(family(process.pid), "kill")
            process.wait()
        if not self.settings.broker:
            for worker in self.workers():
                signal_all(family(worker.pid), "kill")

    @property
    def settings(self):
        return Settings.from_environment(self.env)

    @property
    def store(self):
        self._store = self._store or self._open_store()
        return self._store

    def _open_store(self):
        with mock.patch.dict(os.environ, {name: value for name, value in self.env.items() if name.startswith("AWS_")}):
            return open_store(self.settings.store)

    def run(self, *arguments, status=0, stdin="", **variables):
        options = {"env": self.env | variables, "cwd": self.folder, "timeout": PATIENCE, "input": stdin}
        done = subprocess.run([PCTL, *map(str, arguments)], capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def submit(self, *arguments, **options):
        [job] = self.run("submit", *arguments, **options).stdout.splitlines()
        return job

    def start(self, *arguments, prefix=(), cwd=None, **variables):
        """In the background, with its output in `process.log`."""
        log = self.folder / f"process-{len(self.started)}.log"
        with log.open("wb") as output:
            options = {"env": self.env | variables, "cwd": cwd or self.folder, "stdout": output, "stderr": output}
            self.started.append(process := subprocess.Popen([*prefix, PCTL, *map(str, arguments)], **options))
        process.log = log
        return process

    def kill_workers(self):
        """As a restart of the machine would. It returns once they and their steps are gone."""
        signal_all(processes := [each for worker in self.workers() for each in family(worker.pid)], "kill")
        until(lambda: all(map(is_gone, processes)))

    def patched(self, code):
        """The variables under which every Python process runs `code` first."""
        (folder := Path(tempfile.mkdtemp(dir=self.folder))).joinpath("sitecustomize.py").write_text(code)
        return {"PYTHONPATH": os.pathsep.join([str(folder), self.env["PYTHONPATH"]])}

    def status(self, job):
        """Without the command, which would start a local worker."""
        return job_status(Journal.open(self.store, job), self.settings)

    def tasks(self, job, step=None, state=None):
        return [task for task in self.status(job).tasks if step in (None, task.step) and state in (None, task.state)]

    def job_ids(self):
        return jobs.all_ids(self.store)

    def workers(self):
        """The processes of this store's workers."""
        pids = [int(worker.name.rpartition(".")[2]) for worker in slots.living_workers(self.store, self.settings)]
        found = []
        for pid in pids:
            with suppress(psutil.Error):
                if (process := psutil.Process(pid)).environ().get("PCTL_STORE") == self.settings.store:
                    found.append(process)
        return found

    def write(self, name, rows):
        (path := self.folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    def read(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]

    def results(self, job):
        self.run("wait", job)
        self.run("results", job, "--out", "results.jsonl")
        return self.read("results.jsonl")


def cluster(folder, redis, minio, **variables):
    store = f"s3://{minio.bucket}/{folder.parent.name}/{folder.name}"
    return System(folder, **redis.env | minio.env | {"PCTL_STORE": store} | variables)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def step_processes(pid):
    found = []
    for process in family(pid):
        with suppress(psutil.Error):
            found += [process] if "pctl.worker.runtime.child" in process.cmdline() else []
    return found


def signal_all(processes, how):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            getattr(process, how)()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
