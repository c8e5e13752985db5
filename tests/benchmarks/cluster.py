"""pctl's own cost on a cluster: jobs of one-row shards and a tiny encoder, on 8 workers with real Redis and MinIO."""

import re
import time
import urllib.request
from collections import Counter
from contextlib import suppress

import psutil

from tests import servers
from tests.benchmarks.clock import timed
from tests.benchmarks.harness import print_table
from tests.processes import family
from tests.system import cluster, step_processes
from tests.tiny import keyword_rows, tiny_encoder

WORKERS = 8
SIZES = (1_000, 10_000)


class CountingMinio(servers.Minio):
    def _configure(self):
        command, environment = super()._configure()
        return command, environment | {"MINIO_PROMETHEUS_AUTH_TYPE": "public"}

    def requests(self):
        time.sleep(11)  # Its figures are up to ten seconds old.
        with urllib.request.urlopen(f"{self.url}/minio/v2/metrics/cluster") as answer:
            return sum(map(float, re.findall(r"(?m)^minio_s3_requests_total\{.*\} (\S+)$", answer.read().decode())))


def run(bench):
    workers, sizes = (1, [20]) if bench.tiny else (WORKERS, SIZES)
    (folder := bench.scratch / "cluster").mkdir()
    with (
        servers.running(servers.Redis(folder / "redis")) as redis,
        servers.running(CountingMinio(folder / "minio")) as minio,
        cluster(folder, redis, minio, PCTL_SILENCE_SECONDS="45") as system,
    ):
        for _ in range(workers):
            system.start("worker")
        options = ["--train", system.write("train.jsonl", keyword_rows()), "--base", tiny_encoder(folder / "tiny")]
        system.submit("train", *options, "--seeds", 1, "--set", "epochs=1", "--set", "corpus.epochs=0", "--wait")
        _finish(system, _submit(system, "warm", 25 * workers))
        rows = [_measure(system, minio, redis, tasks) for tasks in sizes]
    header = [
        "Tasks",
        "Submit, s",
        "Run, s",
        "Store requests a task",
        "pctl's CPU, ms a task",
        "Servers' CPU, ms a task",
    ]
    print_table(f"{workers} workers.", [*header, "`status JOB`, s", "A short job behind it, s"], rows)


def _measure(system, minio, redis, tasks):
    requests, before = minio.requests(), _cpu(system, minio, redis)
    submitting, job = timed(_submit, system, f"job{tasks}", tasks)
    began = time.perf_counter()
    short, _ = timed(lambda: _finish(system, _submit(system, f"short{tasks}", 2)))
    _finish(system, job)
    running, cpu = time.perf_counter() - began, _cpu(system, minio, redis) - before
    requests = minio.requests() - requests
    status = min(timed(system.run, "status", job)[0] for _ in range(3))  # At the end, when there is most to list.
    each = [f"{figure / tasks:.1f}" for figure in (requests, 1000 * cpu["pctl"], 1000 * cpu["servers"])]
    return [f"{tasks:,}", f"{submitting:.0f}", f"{running:.0f}", *each, f"{status:.1f}", f"{short:.1f}"]


def _submit(system, name, tasks):
    rows = [{"text": f"{name} cat {number}"} for number in range(tasks // 2)]
    return system.submit("score", system.write(f"{name}.jsonl", rows), "--model", "default", "--shard-rows", 1)


def _finish(system, job):
    while not system.store.get(f"summaries/{job}"):
        time.sleep(0.5)
    assert system.status(job).summary.state == "done"


def _cpu(system, *running):
    """Seconds so far. A step's own process is the work, and not pctl's cost."""
    seconds = Counter(servers=sum(sum(server.process().cpu_times()[:2]) for server in running))
    for worker in system.started:
        for process in set(family(worker.pid)) - set(step_processes(worker.pid)):
            with suppress(psutil.NoSuchProcess):
                seconds["pctl"] += sum(process.cpu_times()[:2])
    return seconds
