"""Throw random faults at scoring jobs on a real cluster: `python -m tests.faults.soak`. It takes too long for CI."""

import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from pctl.scheduler.broker import queue_name
from tests import servers
from tests.faults.scene import GatedLlm, calm, dump, llm_queue, prepare, score
from tests.system import cluster, family, signal_all, step_processes, until

ROWS, SHARD_ROWS = 240, 4


class Faults:
    """Each public method is one kind of fault."""

    def __init__(self, system, redis, minio, chance):
        self._system, self._redis, self._minio, self._chance = system, redis, minio, chance
        self._workers = [system.start("worker") for _ in range(3)]

    def worker_killed(self):
        self._replace(lambda worker: worker.kill())

    def worker_terminated(self):
        self._replace(lambda worker: worker.terminate())

    def worker_frozen(self):
        signal_all(processes := family(self._chance.choice(self._workers).pid), "suspend")
        self._pause(1.8 * self._system.settings.silence)
        signal_all(processes, "resume")

    def step_killed(self):
        signal_all(step_processes(self._chance.choice(self._workers).pid), "kill")

    def redis_wiped(self):
        self._redis.wipe()

    def redis_restarted(self):
        self._redis.restart()

    def redis_frozen(self):
        self._freeze(self._redis)

    def messages_lost(self):
        with self._redis.client() as client:
            client.delete(self._queue())

    def messages_repeated(self):
        with self._redis.client() as client:
            for message in client.lrange(queue := self._queue(), 0, 4):
                client.lpush(queue, message)

    def minio_restarted(self):
        self._minio.restart()

    def minio_frozen(self):
        self._freeze(self._minio)

    def result_damaged(self):
        if done := self._system.tasks(self._system.job_ids()[-1], state="done"):
            for entry in self._system.store.list(folder := f"files/{self._chance.choice(done).key}"):
                self._system.store.put(f"{folder}/{entry.name}", b"damaged")

    def cancelled_and_retried(self):
        for command in ("cancel", "retry"):
            self._system.run(command, self._system.job_ids()[-1])

    def _replace(self, end):
        end(self._workers.pop(self._chance.randrange(len(self._workers))))
        self._workers.append(self._system.start("worker"))

    def _freeze(self, server):
        server.freeze()
        self._pause(self._system.settings.silence)
        server.thaw()

    def _pause(self, most):
        time.sleep(self._chance.uniform(0, most))

    def _queue(self):
        return self._chance.choice([llm_queue(self._system), queue_name(self._system.store, "cpu")])


def check(system, job, rows):
    """The number of retries that it took. Three blows at one task make its job stop and say why."""
    for retries in range(10):
        until(lambda: system.status(job).summary.state not in ("pending", "running"))
        if system.status(job).summary.state == "done":
            found = system.results(job)
            assert [(row["id"], row["labels"], row["status"]) for row in found] == calm(rows), job
            assert all(value == (label in row["labels"]) for row in found for label, value in row["scores"].items()), (
                job
            )
            return retries
        assert all(task.cause for task in system.tasks(job, state="failed")), job
        system.run("retry", job)
    raise AssertionError(f"{job} keeps failing")


def soak(system, faults, count, chance):
    kinds = [name for name in vars(Faults) if not name.startswith("_")]
    thrown, jobs = Counter(), {}
    for number in range(count):
        if not jobs or system.status(list(jobs)[-1]).summary.done > 1.6 * ROWS / SHARD_ROWS:
            rows = dump(ROWS, name=f"job{len(jobs)}")
            jobs[score(system, rows, SHARD_ROWS)] = rows
        time.sleep(chance.uniform(0, 1))
        thrown[kind := chance.choice(kinds)] += 1
        print(f"{number + 1}: {kind}", flush=True)
        getattr(faults, kind)()
    retries = sum(check(system, job, rows) for job, rows in jobs.items())
    print(f"{count} faults at {len(jobs)} jobs of {ROWS} rows: no row lost, repeated or changed. Retries: {retries}.")
    print(", ".join(f"{kind} {times}" for kind, times in thrown.most_common()))


@click.command()
@click.option("--faults", "count", default=200, show_default=True)
@click.option("--seed", default=1, show_default=True, help="Chooses the faults. Where each lands depends on timing.")
def main(count, seed):
    chance = random.Random(seed)
    with (
        tempfile.TemporaryDirectory(prefix="pctl-soak-") as name,
        servers.running(servers.Redis(Path(name, "redis"))) as redis,
        servers.running(servers.Minio(Path(name, "minio"))) as minio,
        GatedLlm(delay=0.5) as llm,
        cluster(Path(name), redis, minio, PCTL_SILENCE_SECONDS="4", AWS_EC2_METADATA_DISABLED="true") as system,
    ):
        soak(prepare(system, llm), Faults(system, redis, minio, chance), count, chance)


if __name__ == "__main__":
    main()
