"""An OpenAI-compatible endpoint on loopback, which answers pctl's prompts sensibly unless a script says otherwise.

with StandIn(script=[Answer(status=429, headers={"Retry-After": "1"})]) as endpoint:
    run(env=endpoint.environment)
    assert [request.kind for request in endpoint.requests] == ["translate", "translate"]
"""

import json
import random
import re
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pctl.shared.settings import Llm

MODEL = "stand-in"
KEY = "sk-stand-in-0123456789"

_KINDS = {
    "how you understand this task": "task",
    "Explain briefly": "explain",
    "Now paraphrase": "rewrite",
    "Translate the post": "translate",
    "Which labels does the post have": "zero_shot",
}


@dataclass(frozen=True)
class Answer:
    text: str | None = None
    """None gives the sensible reply, or with an error status a message that quotes the key, as real endpoints do."""
    status: int = 200
    finish_reason: str = "stop"
    headers: dict = field(default_factory=dict)
    delay: float = 0
    body: bytes | None = None
    """Sent as it is, in place of a chat completion."""


@dataclass(frozen=True)
class Request:
    body: dict
    headers: dict
    time: float
    path: str = ""

    @property
    def kind(self):
        prompt = re.sub(r"(?m)^Post: .*$", "", self.body["messages"][-1]["content"])
        return next((kind for phrase, kind in _KINDS.items() if phrase in prompt), "other")

    @property
    def post(self):
        """The user's text that the conversation is about, if any."""
        asked = "\n".join(message["content"] for message in self.body["messages"] if message["role"] == "user")
        found = re.search(r'(?m)^Post: (".*")$', asked)
        return json.loads(found[1]) if found else None


def as_text(text):
    """A paraphrase or a translation, in the form that pctl asks for."""
    return json.dumps({"text": text})


def sensible_reply(request):
    """A paraphrase mixes the post's words; a translation numbers the post; zero-shot gives the labels that it names."""
    post = request.post
    if request.kind == "rewrite":
        words = [*post.split(), "indeed", "so", "truly"]
        random.Random(request.body.get("seed")).shuffle(words)
        return as_text(" ".join(words))
    if request.kind == "translate":
        padding = " They are lying to all of us." * (len(post.encode()) // 100)
        return as_text(f"This is what they said in message number {zlib.crc32(post.encode())}.{padding}")
    if request.kind == "zero_shot":
        labels = re.findall(r"(?m)^- ([^:\n]+)", request.body["messages"][0]["content"])
        named = [label for label in labels if label.lower() in post.lower()]
        wants_json = "Reply with JSON" in request.body["messages"][-1]["content"]
        return json.dumps({"labels": named}) if wants_json else "\n".join(named) or "none"
    return "Its wording stirs the reader's feelings." if post else "I am to look at how posts persuade."


class StandIn:
    """The first requests get the answers of `script`. Later ones get `answer(request)`, if that gives one."""

    def __init__(self, script=(), answer=lambda request: None, delay=0):
        self.script, self.answer, self.delay = list(script), answer, delay
        self.requests = []
        self._lock, self._closing = threading.Lock(), threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.respond = self._respond
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.llm = Llm(url=self.url, model=MODEL, key=KEY)
        self.environment = {"PCTL_LLM_URL": self.url, "PCTL_LLM_MODEL": MODEL, "PCTL_LLM_KEY": KEY}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _respond(self, path, request):
        with self._lock:
            self.requests.append(request)
            scripted = self.script.pop(0) if self.script else None
        answer = scripted or self.answer(request) or Answer()
        if path.partition("?")[0] != "/v1/chat/completions":
            answer = Answer(status=404)
        self._closing.wait(answer.delay or self.delay)
        return answer, answer.body or json.dumps(_body(answer, request)).encode()


def _body(answer, request):
    if answer.status != 200:
        return {"error": {"message": answer.text or f"Failed for {request.headers.get('authorization')}"}}
    message = {"role": "assistant", "content": sensible_reply(request) if answer.text is None else answer.text}
    choice = {"index": 0, "message": message, "finish_reason": answer.finish_reason}
    return {"id": "1", "object": "chat.completion", "created": 0, "model": MODEL, "choices": [choice]}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer, content = self.server.respond(self.path, Request(body, headers, time.monotonic(), self.path))
        try:
            self.send_response(answer.status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content)}.items():
                self.send_header(name, value)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)
        except ConnectionError:
            pass  # The client timed out, or was killed.

    def log_message(self, *arguments):
        pass
