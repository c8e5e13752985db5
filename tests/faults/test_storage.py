"""A store that is down, full, forgetful or damaged."""

import shutil
import subprocess
import time

import pytest

from pctl.shared.errors import InputError, UnavailableError
from pctl.shared.store import open_store, s3
from tests.faults.proxies import s3_proxy
from tests.faults.scene import calm, dump, outcome, prepare, score
from tests.faults.test_workers import train
from tests.system import System, until
from tests.system import cluster as on_servers


def test_an_outage_of_minio_that_outlasts_the_silence_limit_costs_no_attempt(tmp_path, llm, redis, own_minio):
    with on_servers(tmp_path, redis, own_minio) as system:
        prepare(system, llm)
        for _ in range(2):
            system.start("worker")
        job = score(system, rows := dump(12, held=[5]))
        waiting = system.start("wait", job)
        until(lambda: len(system.tasks(job, state="done")) == 4)
        own_minio.kill()
        llm.gate.set()
        assert "cannot be used" in system.run("status", status=1).stderr  # It tries for ten seconds.
        time.sleep(system.settings.silence)
        own_minio.start()
        assert waiting.wait(120) == 0
        assert outcome(system, job) == calm(rows)
        assert {task.attempts for task in system.tasks(job)} == {1}


def test_a_frozen_server_is_given_up_on(own_minio, monkeypatch):
    for name, value in own_minio.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(s3, "OUTAGE_SECONDS", 1)
    store = open_store(own_minio.env["PCTL_STORE"], patience=2)
    own_minio.freeze()
    with pytest.raises(UnavailableError, match="timeout"):
        store.get("a")
    own_minio.thaw()
    assert store.get("a") is None


@pytest.mark.parametrize("fault", ["reply lost", "conflict"])
def test_a_create_wins_though_its_first_try_goes_wrong(s3_url, minio, monkeypatch, fault):
    tries = []

    def meddle(request, forward):
        assert not any(name.lower().startswith("x-amz-checksum") for name in request.headers)
        if request.command != "PUT" or not request.path.endswith("/claim") or tries.append(1) or len(tries) > 1:
            return forward()
        if fault == "conflict":
            return 409, [], b"<Error><Code>ConditionalRequestConflict</Code></Error>"
        forward()
        return None

    with s3_proxy(minio.url, meddle) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        store = open_store(s3_url)
        assert store.create("claim", b"mine")
        assert len(tries) == 2
        assert not store.create("claim", b"yours")


def test_a_server_that_ignores_conditional_writes_is_refused(s3_url, minio, monkeypatch):
    def agreeable(request, forward):
        status, headers, body = forward()
        return (200, [], b"") if status == 412 else (status, headers, body)

    with s3_proxy(minio.url, agreeable) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        with pytest.raises(InputError, match="ignores conditional writes"):
            open_store(s3_url)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("filling a disk needs the right to mount a small one")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"), (disk / "ballast").open("wb", buffering=0) as ballast:  # noqa: PT012
        while True:
            ballast.write(bytes(4096))


def test_a_job_outlasts_a_full_disk(small_disk, tmp_path, llm):
    with System(tmp_path, PCTL_STORE=str(small_disk / "store")) as system:
        worker = prepare(system, llm).start("worker")
        until(lambda: len(system.workers()) == 2)
        job = score(system, rows := dump(12, held=[5]))
        llm.until_holding()
        fill(small_disk)
        llm.gate.set()
        until(lambda: "No space left" in worker.log.read_text())
        assert (
            "No space left"
            in system.run("submit", "score", system.write("x.jsonl", rows), "--model", "zero-shot", status=1).stderr
        )
        (small_disk / "ballast").unlink()
        assert outcome(system, job) == calm(rows)


def test_a_full_cache_or_export_disk_is_named(small_disk, local):
    fill(small_disk)
    told = local.run("models", "export", "zero-shot", small_disk / "exported", status=1).stderr
    assert f"{small_disk / 'exported'} cannot be written: No space left" in told
    told = local.run("wait", score(local, dump(4, name="more"), PCTL_CACHE=str(small_disk)), status=1).stderr
    assert f"The cache {small_disk} cannot be written: No space left" in told


def damage(system, owner):
    for entry in system.store.list(f"files/{owner}"):
        data = system.store.get(key := f"files/{owner}/{entry.name}")
        system.store.put(key, data[:-1] + bytes([data[-1] ^ 1]))
    shutil.rmtree(system.settings.cache / "files", ignore_errors=True)


def test_damaged_predictions_are_made_again(local):
    job = score(local, rows := dump(8))
    local.run("wait", job)
    scores, votes = local.tasks(job)[2:]
    for task in (scores, votes):
        damage(local, task.key)
    assert outcome(local, job) == calm(rows)
    assert [task.attempts for task in local.tasks(job)] == [1, 1, 2, 3]


def test_a_damaged_checkpoint_is_never_used_and_training_again_mends_it(local, tiny_base):
    local.run("wait", training := train(local, tiny_base, epochs=1))
    damage(local, local.tasks(training)[0].key)
    job = local.submit("score", local.write("dump.jsonl", dump(2)), "--model", "default")
    assert "does not match its hash" in local.run("wait", job, status=1).stderr
    local.run("wait", again := train(local, tiny_base, epochs=1))
    assert not local.tasks(again)[0].reused
    local.run("retry", job, "--wait")
