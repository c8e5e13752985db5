"""What is known of a running attempt: its log, its rate, and whether it hangs."""

from dataclasses import replace

import pytest
from huggingface_hub import constants

from pctl.scheduler import attempts
from pctl.shared.records.tasks import HubModel
from pctl.shared.settings import Settings
from pctl.shared.store import open_store
from pctl.worker.runtime import heartbeat
from pctl.worker.runtime.heartbeat import Heartbeat
from pctl.worker.runtime.log import Log
from pctl.worker.runtime.watchdog import BUSY_FACTOR, Watchdog, bytes_downloading

SETTINGS = Settings.from_environment({"PCTL_LLM_KEY": "a-secret-key"})


def test_a_long_log_keeps_its_beginning_and_its_end_and_each_line_its_number(tmp_path):
    store, log = open_store(str(tmp_path / "store")), Log(tmp_path / "log", SETTINGS)
    for start in (1, 20_001):
        with log.path.open("a") as file:
            file.writelines(f"{number} {'.' * 80}\n" for number in range(start, start + 20_000))
        attempts.write_log(store, "key", 1, log.excerpt())
        lines = attempts.read_log(store, "key", 1)
        assert (min(lines), max(lines)) == (1, start + 19_999)
        [gap] = [line for number, line in lines.items() if not line.startswith(f"{number} ")]
        assert "left out" in gap
    log.note("a-secret-key " * 500_000 + "The error.")
    assert (text := log.excerpt()).endswith("The error.\n")
    assert len(text) < 1 << 20
    assert "secret" not in text


def test_the_rate_is_that_of_the_main_work_alone(tmp_path, monkeypatch):
    beats = Heartbeat(None, SETTINGS, "key", 1, "worker", Log(tmp_path / "log", SETTINGS))

    def at(seconds, *counts, **phase):
        monkeypatch.setattr(heartbeat.time, "monotonic", lambda: seconds)
        beats.progress(*counts, **phase)
        return beats.beat.activity, beats.beat.seconds_left

    assert at(0, 10, 1000, phase="running the frozen layers") == ("running the frozen layers, 1%", None)
    assert at(300, 1, 101) == ("1/101", None)
    assert at(310, 11, 101) == ("11/101", 90)
    assert at(311, phase="saving a checkpoint") == ("saving a checkpoint", 90)
    assert at(320, 1, 101) == ("1/101", None)


@pytest.mark.parametrize(("cores", "on_gpu", "factor"), [(0, False, 1), (1, False, BUSY_FACTOR), (1, True, 1)])
def test_only_a_step_that_computes_on_the_cpu_gets_longer_than_the_limit(cores, on_gpu, factor):
    watchdog = Watchdog(replace(SETTINGS, stall=30), on_gpu=on_gpu)
    cpu_seconds = (cores * SETTINGS.heartbeat * beat for beat in range(1, 1000))
    for _ in range(2):
        assert not any(watchdog.has_expired(next(cpu_seconds)) for _ in range(10 * factor))
        assert watchdog.has_expired(next(cpu_seconds))
        watchdog.reset()


def test_the_limit_outlasts_the_wait_for_an_llm():
    llm = {"PCTL_LLM_URL": "http://127.0.0.1:1", "PCTL_LLM_MODEL": "m", "PCTL_LLM_TIMEOUT_SECONDS": "3600"}
    assert (SETTINGS.stall, Settings.from_environment(llm).stall) == (1800, 10_800)


def test_a_download_from_the_hub_is_seen_to_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    (blobs := tmp_path / "models--org--base" / "blobs").mkdir(parents=True)
    (blobs / "finished").write_bytes(b"x" * 100_000)
    assert bytes_downloading(base := HubModel(hub="org/base", revision="0")) == 0
    (blobs / "hash.0a1b.incomplete").write_bytes(b"x" * 100_000)
    assert bytes_downloading(base) >= 100_000
