"""The queues hold only hints, so nothing that befalls Redis costs a row or runs a task twice."""

import json
import subprocess

import pytest

from infra.servers import find_program, free_port
from pctl.scheduler.broker import WINDOW, Broker
from pctl.shared.errors import UnavailableError
from pctl.shared.settings import Settings
from tests.faults.proxies import tcp_relay
from tests.faults.scene import calm, dump, llm_queue, outcome, score
from tests.system import until


def ran_once(system, job):
    """Without `pctl wait`, so that only the workers' own reconcilers can have helped."""
    until(lambda: system.status(job).summary.state == "done")
    return {task.attempts for task in system.tasks(job)} == {1}


@pytest.mark.parametrize("fault", [pytest.param("wiped", marks=pytest.mark.variant), "restarted", "frozen"])
def test_a_job_finishes_whatever_happens_to_redis(cluster, llm, own_redis, fault):
    cluster.start("worker")
    job = score(cluster, rows := dump(24, held=[5]))
    llm.until_holding()
    {"wiped": own_redis.wipe, "restarted": own_redis.restart, "frozen": own_redis.freeze}[fault]()
    llm.gate.set()
    if fault == "frozen":
        told = cluster.run("submit", "score", cluster.write("more.jsonl", dump(1, name="more")), "--model", "zero-shot")
        assert "The job is stored" in told.stderr
        assert own_redis.url not in told.stderr
        own_redis.thaw()
        assert ran_once(cluster, told.stdout.strip())
    assert ran_once(cluster, job)
    assert outcome(cluster, job) == calm(rows)


@pytest.mark.parametrize("fault", ["lost", "repeated"])
def test_messages_are_json_hints_that_may_be_lost_or_repeated(cluster, own_redis, fault):
    job, queue = score(cluster, rows := dump(24)), llm_queue(cluster)
    assert "a worker on the llm queue" in cluster.run("status", job).stdout
    with own_redis.client() as redis:
        messages = redis.lrange(queue, 0, -1)
        assert [json.loads(message)["content-type"] for message in messages] == ["application/json"] * WINDOW
        redis.delete(queue) if fault == "lost" else redis.lpush(queue, *messages * 3)
    for _ in range(2):
        cluster.start("worker")
    assert ran_once(cluster, job)
    assert outcome(cluster, job) == calm(rows)


def test_a_worker_whose_connection_drops_in_silence_takes_tasks_again(cluster, own_redis):
    with tcp_relay(own_redis.port) as (port, drop):
        cluster.start("worker", PCTL_BROKER=own_redis.url.replace(f":{own_redis.port}", f":{port}"))
        assert ran_once(cluster, score(cluster, dump(1, name="before")))
        drop()
        assert ran_once(cluster, score(cluster, dump(1, name="after")))


def test_a_busy_worker_holds_no_waiting_task_and_has_acknowledged_its_own(cluster, llm, own_redis):
    cluster.start("worker")
    job = score(cluster, dump(16, held=[0]))
    llm.until_holding()
    with own_redis.client() as redis:
        until(lambda: not redis.hlen("unacked"))
    cluster.start("worker")
    until(lambda: len(cluster.tasks(job, state="done")) == 6)


def test_a_short_job_passes_a_long_one(cluster, llm):
    long = score(cluster, dump(60, held=range(30, 60), name="long"), shard_rows=1)
    short = score(cluster, rows := dump(2, name="short"), shard_rows=1)
    cluster.start("worker")
    assert outcome(cluster, short) == calm(rows)
    assert cluster.status(long).summary.state == "running"


def test_rediss_checks_the_servers_certificate(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject], check=True, capture_output=True
    )
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    command = [
        find_program("redis-server"),
        "--bind",
        "127.0.0.1",
        "--port",
        0,
        "--save",
        "",
        "--requirepass",
        "p@ssword",
        *tls,
    ]
    url = f"rediss://:p%40ssword@127.0.0.1:{port}/0"
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            Broker(Settings.from_environment({"PCTL_BROKER": f"{url}?ssl_ca_certs={certificate}"})).ping()
            with pytest.raises(UnavailableError, match=r"rediss://:\*\*\*@.*certificate verify failed"):
                Broker(Settings.from_environment({"PCTL_BROKER": url})).ping()
        finally:
            server.kill()
