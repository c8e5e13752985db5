"""Many conversations with the LLM at once. A usable reply is saved and never paid for twice. No other is saved."""

import json
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pctl.shared.errors import MachineError, UnavailableError
from pctl.shared.settings import Llm
from pctl.shared.spec import canonical, digest
from pctl.worker.models.llm.endpoint import Endpoint
from pctl.worker.models.llm.replies import Reply, Schema
from pctl.worker.work import Progress

PASSES = 3
"""How often an item is asked about before it counts as failed."""
FAILURES_BEFORE_CONTROL = 32
"""So many failures in a row bring the control question forward, so that a broken endpoint is not paid for a shard."""
MORE_TOKENS = 8
"""The factor by which the token limit grows when a reply was cut off, as by a reasoning model's long thoughts."""

# What could start a chat template's own marker, such as <|im_end|> or [INST], and so end the turn.
_MARKER = re.compile(r"<(?=[^\s\d])|\[(?=/?[A-Z_]+\])")


def quoted(text: str) -> str:
    """A user's text as a JSON string, which nothing in the text can close."""
    return _MARKER.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))


@dataclass(frozen=True, kw_only=True)
class Question:
    system: str
    turns: Sequence[str]
    """Ours and the LLM's by turns, ours first and last."""
    max_tokens: int
    schema: Schema | None = None
    read: Callable[[str], Reply] = lambda answer: Reply(text=answer)
    """Gives the part of an answer that is wanted, or a fault."""
    temperature: float = 0
    seed: int = 0

    def request(self, model: str) -> dict[str, Any]:
        messages = [{"role": "system", "content": self.system}]
        messages += [{"role": "assistant" if n % 2 else "user", "content": turn} for n, turn in enumerate(self.turns)]
        options: dict[str, Any] = {"max_tokens": self.max_tokens, "temperature": self.temperature, "seed": self.seed}
        if self.schema:
            schema = {"name": "reply", "strict": True, "schema": self.schema}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {"model": model, "messages": messages, **options}


class Chat:
    """`name` is the LLM that the task was planned for. `checkpoints` and `save_checkpoint` are those of `Work`.

    The usable replies also collect in `replies`, which a caller without a store can hand to its next chat.
    """

    def __init__(
        self,
        llm: Llm | None,
        name: str,
        checkpoints: Mapping[str, Path],
        save_checkpoint: Callable[[Path], None] | None,
        replies: dict[str, Reply] | None = None,
    ) -> None:
        if llm is None:
            raise MachineError(
                f"This needs the LLM {name!r}, and no endpoint is set. "
                "Set PCTL_LLM_URL and PCTL_LLM_MODEL (and PCTL_LLM_KEY, if it takes one) where the work runs."
            )
        if llm.model != name:
            raise MachineError(
                f"This needs the LLM {name!r}, but PCTL_LLM_MODEL is {llm.model!r} where the work runs. "
                "Set it alike there and where you submit."
            )
        self._name, self._checkpoints, self._save_checkpoint = name, checkpoints, save_checkpoint
        self._endpoint, self._concurrency = Endpoint(llm), llm.concurrency
        self._replies = {} if replies is None else replies
        self._cut_off: dict[str, Reply] = {}  # A reply that ran past every limit is too dear to ask for in each pass.
        self._needs_more_tokens = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._endpoint.close()

    def ask(self, question: Question) -> Reply:
        name = f"{digest(canonical(question.request(self._name)))}.json"
        if known := self._replies.get(name) or self._cut_off.get(name):
            return known
        if name in self._checkpoints:
            return Reply.model_validate_json(self._checkpoints[name].read_bytes())
        reply = self._send(question)
        if reply.fault == "cut_off":
            self._cut_off[name] = reply
        if reply.fault:
            return reply
        self._replies[name] = reply
        if self._save_checkpoint:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                path.write_bytes(reply.encode())
                self._save_checkpoint(path)
        return reply

    def ask_harmless(self, question: Question) -> Reply:
        """For a question that holds no text of the user's, so that a fault can only be the endpoint's."""
        return _insist(self.ask, question)

    def ask_each(self, questions: Sequence[Question], control: Question, progress: Progress) -> list[Reply]:
        return [reply for [reply] in self.each(lambda question: [self.ask(question)], questions, control, progress)]

    def each[Item](
        self, converse: Callable[[Item], list[Reply]], items: Sequence[Item], control: Question, progress: Progress
    ) -> list[list[Reply]]:
        """`converse` for every item, several at a time, and again for those with a fault. An error ends them all.

        `control` is a question of the same kind about a harmless post. If it fails too, the items are not to blame.
        """
        replies: list[list[Reply]] = [[] for _ in items]
        done, self._endpoint.progress = 0, progress
        with ThreadPoolExecutor(self._concurrency) as pool:
            try:
                left = list(range(len(items)))
                for passes_left in reversed(range(PASSES)):
                    futures = {pool.submit(converse, items[place]): place for place in left}
                    left, in_a_row = [], 0
                    for future in as_completed(futures):
                        replies[place := futures[future]] = future.result()
                        failed = any(reply.fault for reply in replies[place])
                        left += [place] if failed else []
                        in_a_row = in_a_row + 1 if failed else 0
                        if failed and in_a_row % FAILURES_BEFORE_CONTROL == 0:
                            _insist(self._send, control)
                        done += not (failed and passes_left)
                        progress(done, len(items))
                    if left:
                        _insist(self._send, control)
            except BaseException:
                self._endpoint.stop()
                pool.shutdown(cancel_futures=True)
                raise
        return replies

    def _send(self, question: Question) -> Reply:
        request = question.request(self._name)
        generous = request | {"max_tokens": question.max_tokens * MORE_TOKENS}
        sent = generous if self._needs_more_tokens else request
        reply = self._endpoint.complete(sent)
        if reply.fault == "cut_off" and sent is request:
            reply = self._endpoint.complete_if_accepted(generous) or reply
            if not reply.fault:
                self._needs_more_tokens = True
        return reply if reply.fault else question.read(reply.text)


def _insist(ask: Callable[[Question], Reply], harmless: Question) -> Reply:
    reply = ask(harmless)
    if reply.fault:  # One odd reply says little.
        reply = ask(harmless)
    if reply.fault:
        raise UnavailableError(
            f"The LLM gives no usable reply even to a harmless question ({reply.fault.replace('_', ' ')}). Check that "
            "the endpoint works and that its model can answer in JSON, then try again."
        )
    return reply
