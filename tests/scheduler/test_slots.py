import os

import pytest

from pctl.scheduler.slots import slots_for
from pctl.shared import machine
from pctl.shared.settings import Settings


@pytest.fixture
def two_cards(tmp_path, monkeypatch):
    """A stand-in for nvidia-smi, with the lines that it prints for our query."""
    (program := tmp_path / "nvidia-smi").write_text(
        "#!/bin/sh\necho '0, GPU-aa, 81559, NVIDIA H100'; echo '1, GPU-bb, [N/A], Other'\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


def described(variables, *queues):
    return [(slot.queues, slot.gpu) for slot in slots_for(Settings.from_environment(variables), *queues)]


def test_each_card_gets_a_worker_and_the_cores_are_shared_out(two_cards):
    assert described({}) == [(("gpu",), "GPU-aa"), (("gpu",), "GPU-bb"), (("cpu",), "")]
    assert {slot.threads for slot in slots_for(Settings.from_environment({}))} == {max(1, machine.cores() // 3)}


def test_only_visible_cards_are_used(two_cards):
    assert described({"CUDA_VISIBLE_DEVICES": "1"}, ["gpu"]) == [(("gpu",), "1")]
    assert described({"CUDA_VISIBLE_DEVICES": ""}) == [(("gpu", "cpu"), "")]


def test_the_llm_queue_is_served_only_with_an_endpoint():
    assert described({}, ["llm"]) == []
    assert described({"PCTL_LLM_URL": "http://127.0.0.1:1", "PCTL_LLM_MODEL": "m"}, ["llm"]) == [(("llm",), "")]
