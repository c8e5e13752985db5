"""Many conversations with the LLM at once, in which no reply is paid for twice."""

import json
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Self

from pctl.shared.errors import StepError
from pctl.shared.settings import Llm
from pctl.shared.spec import canonical, digest
from pctl.worker.models.llm.endpoint import Endpoint
from pctl.worker.models.llm.replies import Reply
from pctl.worker.work import Progress

CONCURRENCY = 16


# What could start a chat template's own marker, such as <|im_end|> or [INST], and so end the turn.
_MARKER = re.compile(r"<(?=[^\s\d])|\[(?=/?[A-Z_]+\])")


def quoted(text: str) -> str:
    """A user's text as a JSON string, which nothing in the text can close."""
    return _MARKER.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))


class Chat:
    """`name` is the LLM that the task was planned for. `kept` and `keep` are those of `Work`."""

    def __init__(
        self, llm: Llm | None, name: str, checkpoints: Mapping[str, Path], save_checkpoint: Callable[[Path], None]
    ) -> None:
        if llm is None:
            raise StepError(
                f"This needs the LLM {name!r}, and no endpoint is set. "
                "Set PCTL_LLM_URL and PCTL_LLM_MODEL (and PCTL_LLM_KEY, if it takes one) where the work runs."
            )
        if llm.model != name:
            raise StepError(
                f"This needs the LLM {name!r}, but PCTL_LLM_MODEL is {llm.model!r} where the work runs. "
                "Set it alike there and where you submit."
            )
        self._name, self._checkpoints, self._save_checkpoint = name, checkpoints, save_checkpoint
        self._endpoint = Endpoint(llm)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._endpoint.close()

    def ask(self, system: str, *turns: str, max_tokens: int, temperature: float = 0, seed: int = 0) -> Reply:
        """`turns` are ours and the LLM's by turns, ours first and last."""
        messages = [{"role": "system", "content": system}]
        messages += [{"role": "assistant" if n % 2 else "user", "content": turn} for n, turn in enumerate(turns)]
        options = {"max_tokens": max_tokens, "temperature": temperature, "seed": seed}
        request = {"model": self._name, "messages": messages, **options}
        name = f"{digest(canonical(request))}.json"
        if name in self._checkpoints:
            return Reply.model_validate_json(self._checkpoints[name].read_bytes())
        reply = self._endpoint.complete(request)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            path.write_bytes(reply.encode())
            self._save_checkpoint(path)
        return reply

    def each[Item, Result](
        self, converse: Callable[[Item], Result], items: Sequence[Item], progress: Progress
    ) -> list[Result]:
        """`converse` for every item, several at a time. The first error ends them all."""
        with ThreadPoolExecutor(CONCURRENCY) as pool:
            futures = [pool.submit(converse, item) for item in items]
            try:
                for done, future in enumerate(as_completed(futures), 1):
                    future.result()
                    progress(done, len(items))
            except BaseException:
                self._endpoint.stop()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]
