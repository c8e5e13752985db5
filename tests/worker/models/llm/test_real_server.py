"""A real server and a real model, which is too small to be right: this tests only that we understand each other."""

import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from huggingface_hub import snapshot_download

from infra.servers import free_port, listening_ports, wait_until
from pctl.shared.errors import UnavailableError
from pctl.shared.settings import Llm
from pctl.worker.models.llm.chat import Chat, Question
from pctl.worker.models.llm.endpoint import check_endpoint
from pctl.worker.models.llm.replies import TEXT_SCHEMA, read_text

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


def test_a_real_server_is_understood_though_it_ignores_the_schema(llm):
    check_endpoint(llm)
    question = Question(system="Be brief.", turns=["What is the capital of France?"], max_tokens=4, schema=TEXT_SCHEMA)
    replies = {}
    with Chat(llm, llm.model, {}, None, replies) as chat:
        # Four tokens cut the answer off, and the larger limit holds it.
        assert "Paris" in chat.ask(question).text
        with pytest.raises(UnavailableError, match="malformed"):
            chat.ask_harmless(replace(question, read=read_text, seed=1))
    assert len(replies) == 1
