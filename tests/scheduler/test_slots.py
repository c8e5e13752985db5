import pytest

from pctl.scheduler.slots import slots_for
from pctl.shared import machine
from pctl.shared.settings import Settings
from tests.scheduler.stand_in_torch import stand_in_torch
from tests.system import System, until

H100, A100, V100 = ("GPU-aa", "H100"), ("GPU-bb", "A100"), ("GPU-cc", "V100")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A machine with no nvidia-smi, on which the file `sign` may tell of a card."""

    def install(*cards, broken="", sign="dev/nvidia0"):
        (tmp_path / sign).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / sign).write_text("0x10de\n")
        (tmp_path / sign).with_name("class").write_text("0x030200\n")
        monkeypatch.setenv("PYTHONPATH", stand_in_torch(tmp_path, cards, broken))

    monkeypatch.setattr(machine, "SYSTEM", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    machine.find_gpus.cache_clear()
    yield install
    machine.find_gpus.cache_clear()


def slots(visible=None):
    return slots_for(Settings.from_environment({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}))


def described(variables, *queues):
    return [(slot.queues, slot.gpu) for slot in slots_for(Settings.from_environment(variables), *queues)]


def test_each_card_gets_a_worker_and_the_cores_are_shared_out(install):
    install(H100, A100)
    assert described({}) == [(("gpu",), "0"), (("gpu",), "1"), (("cpu",), "")]
    assert {(slot.threads, slot.note) for slot in slots()} == {(max(1, machine.cores() // 3), "")}


@pytest.mark.parametrize(
    ("visible", "cards"),
    [
        ("1", [("1", "GPU-bb")]),
        ("GPU-bb, 0", [("GPU-bb", "GPU-bb"), ("0", "GPU-aa")]),
        ("MIG-x,MIG-y", [("MIG-x", "MIG-x"), ("MIG-y", "MIG-y")]),
        ("0,-1,1", [("0", "GPU-aa")]),
        ("-1", []),
        ("", []),
    ],
)
def test_only_visible_cards_are_used_however_they_are_named(install, visible, cards):
    install(H100, A100, ("MIG-x", "H100 MIG"), ("MIG-y", "H100 MIG"))
    assert [(slot.gpu, slot.gpu_uuid) for slot in slots(visible) if slot.gpu] == cards


def test_a_card_that_cannot_be_used_is_named_beside_those_that_can(install):
    install(V100, H100)
    card, _ = slots("0,1,7")
    assert card.device == "H100"
    assert card.note == "CUDA finds no GPU 7. torch cannot use GPU 0 (V100): CUDA error: no kernel image is available."


def test_a_card_without_a_driver_is_found_on_the_bus(install):
    install(broken="Found no NVIDIA driver", sign="sys/bus/pci/devices/0000:01:00.0/vendor")
    [slot] = slots()
    assert slot.note == "Models run on the CPU. torch cannot start CUDA: RuntimeError: Found no NVIDIA driver."


def test_torch_is_not_asked_without_a_sign_of_a_card(install):
    install(H100, sign="dev/null")
    [slot] = slots()
    assert (slot.queues, slot.note) == (("gpu", "cpu"), "Models run on the CPU, as there is no NVIDIA GPU.")


def test_the_worker_status_and_doctor_say_why_models_run_on_the_cpu(tmp_path):
    with System(tmp_path, PYTHONPATH=stand_in_torch(tmp_path, [V100]), CUDA_VISIBLE_DEVICES="0") as system:
        worker = system.start("worker")
        until(system.workers)
        for told in (worker.log.read_text(), system.run("status").stdout, system.run("doctor", status=1).stdout):
            assert "Models run on the CPU. torch cannot use GPU 0 (V100)" in told


def test_the_llm_queue_is_served_only_with_an_endpoint():
    assert described({}, ["llm"]) == []
    assert described({"PCTL_LLM_URL": "http://127.0.0.1:1", "PCTL_LLM_MODEL": "m"}, ["llm"]) == [(("llm",), "")]
