"""Throw random faults at scoring, LLM and training jobs on a real cluster: `python -m tests.faults.soak`.

It takes too long for CI.
"""

import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from pctl.scheduler.broker import queue_name
from tests import servers
from tests.faults.scene import GatedLlm, calm, dump, llm_queue, prepare, score
from tests.llm_stand_in import Answer
from tests.processes import family
from tests.system import System, cluster, signal_all, step_processes, until
from tests.tiny import QUICK, keyword_rows, quick_options, tiny_encoder

ROWS, SHARD_ROWS = 48, 4


class Scoring:
    """A kind of job: `submit` gives its id, and `result` what must not change."""

    def submit(self, system, number):
        return score(system, dump(ROWS, name=f"job{number}"), SHARD_ROWS)

    def result(self, system, job, number):
        rows = system.results(job)
        assert all(value == (label in row["labels"]) for row in rows for label, value in row["scores"].items()), job
        return [(row["id"], row["labels"], row["status"]) for row in rows]

    def expected(self, undisturbed, number):
        return calm(dump(ROWS, name=f"job{number}"))


class Translating:
    def submit(self, system, number):
        rows = [{"id": row, "text": f"Лъжат всички нас и крадат от народа, {number} {row}"} for row in range(ROWS)]
        file = system.write(f"foreign-{number}.jsonl", rows)
        return system.submit("score", file, "--model", "zero-shot", "--translate", "--shard-rows", 3 * SHARD_ROWS)

    def result(self, system, job, number):
        return system.results(job)

    def expected(self, undisturbed, number):
        return self.result(undisturbed, self.submit(undisturbed, number), number)


class Training(Translating):
    """It trains on paraphrases too, so equal weights show that the LLM's rows were equal."""

    def __init__(self, base):
        self._base = base

    def submit(self, system, number):
        options = ["--train", system.write("train.jsonl", keyword_rows()[:24]), "--base", self._base]
        options += quick_options(QUICK | {"epochs": 100})
        return system.submit(
            "train", *options, "--set", "paraphrase.copies=1", "--seeds", number + 1, "--name", f"m{number}"
        )

    def result(self, system, job, number):
        system.run("wait", job)
        return system.json("models", "show", f"m{number}")["members"][0]["files"]["files"]["model.safetensors"]


class Faults:
    """Each public method is one kind of fault."""

    def __init__(self, system, redis, minio, llm, chance):
        self._system, self._redis, self._minio, self._llm, self._chance = system, redis, minio, llm, chance
        self._workers = [system.start("worker") for _ in range(2)]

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

    def llm_failing(self):
        self._llm.script += [Answer(status=503)] * self._chance.randint(1, 20)

    def llm_rate_limited(self):
        self._llm.script.append(Answer(status=429, headers={"Retry-After": "2"}))

    def result_damaged(self):
        if done := self._system.tasks(self._job(), state="done"):
            for entry in self._system.store.list(folder := f"files/{self._chance.choice(done).key}"):
                self._system.store.put(f"{folder}/{entry.name}", b"damaged")

    def cancelled_and_retried(self):
        job = self._job()
        for command in ("cancel", "retry"):
            self._system.run(command, job)

    def _job(self):
        return self._chance.choice(self._system.job_ids()[-3:])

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


def has_ended(system, job):
    return system.status(job).summary.state not in ("pending", "running")


def finish(system, job):
    """The number of retries that it took. Three faults at one task make its job stop and say why."""
    for retries in range(10):
        until(lambda: has_ended(system, job))
        if system.status(job).summary.state == "done":
            return retries
        causes = [task.cause for task in system.tasks(job, state="failed")] or [system.status(job).cause]
        assert all(causes), job
        print(f"{job} failed: {causes[0]}", flush=True)
        system.run("retry", job)
    raise AssertionError(f"{job} keeps failing")


def soak(system, undisturbed, faults, kinds, count, chance):
    names = [name for name in vars(Faults) if not name.startswith("_")]
    thrown, jobs, latest = Counter(), [], {}
    for number in range(count):
        for kind in kinds:  # One job of each kind is always under way.
            if kind not in latest or has_ended(system, latest[kind]):
                latest[kind] = kind.submit(system, len(jobs))
                jobs.append((kind, latest[kind]))
        time.sleep(chance.uniform(0, 2))
        running = [task.step for job in latest.values() for task in system.tasks(job, state="running")]
        thrown[name := chance.choice(names)] += 1
        print(f"{number + 1}: {name}, during {', '.join(running) or 'no task'}", flush=True)
        getattr(faults, name)()
    retries = 0
    for number, (kind, job) in enumerate(jobs):
        retries += finish(system, job)
        assert kind.result(system, job, number) == kind.expected(undisturbed, number), job
        print(f"{type(kind).__name__} job {job} has the result of an undisturbed run.", flush=True)
    print(f"{count} faults at {len(jobs)} jobs: no row or weight was lost or changed. Retries: {retries}.")
    print(", ".join(f"{name} {times}" for name, times in thrown.most_common()))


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
        GatedLlm() as steady_llm,
        cluster(Path(name), redis, minio, PCTL_CHECKPOINT_SECONDS="0.5", AWS_EC2_METADATA_DISABLED="true") as system,
        System(Path(tempfile.mkdtemp(dir=name))) as undisturbed,
    ):
        kinds = [Scoring(), Translating(), Training(tiny_encoder(Path(name, "base")))]
        faults = Faults(prepare(system, llm), redis, minio, llm, chance)
        soak(system, prepare(undisturbed, steady_llm), faults, kinds, count, chance)


if __name__ == "__main__":
    main()
