"""A real server and a real model, which is too small to be right: this tests only that we understand each other."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from huggingface_hub import snapshot_download

from infra.servers import free_port, listening_ports, wait_until
from pctl.shared.settings import Llm

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def llm(tmp_path):
    try:
        folder = snapshot_download(MODEL, allow_patterns=["config.json", "generation_*", "tokenizer*", "*.safetensors"])
    except OSError:
        pytest.skip(f"{MODEL} cannot be downloaded")
    port, log = free_port(), tmp_path / "server.log"
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        folder,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with log.open("w") as output, psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT) as server:
        try:
            wait_until(lambda: server.poll() is not None or port in listening_ports(server), 180)
            assert server.poll() is None, log.read_text()
            yield Llm(url=f"http://127.0.0.1:{port}/v1", model=folder)
        finally:
            if server.poll() is None:
                for process in (*server.children(recursive=True), server):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def test_each_step_talks_to_a_real_server(task, llm):
    task.prompts = {"max_tokens": 16}
    rows, counts = task.paraphrase(llm, ["Our leaders lie to us every day"])
    assert sum(counts.values()) == 1
    assert counts["paraphrases"] == len(rows)
    (row,), counts = task.translate(llm, ["El gobierno nos miente todos los días."], name=llm.model)
    assert (row["status"] == "ok") == bool(row["translation"]) == bool(counts["translated"])
    (scores,), counts = task.zero_shot(llm, ["Only fools trust them"])
    assert set(scores.values()) <= ({None} if counts["llm_failed"] else {0, 1})
    replies = [json.loads(path.read_bytes()) for path in task.kept.iterdir()]
    assert len(replies) == 5
    assert all(reply["text"] for reply in replies)
    assert {reply["fault"] for reply in replies} - {None} == {"cut_off"}
