"""An attempt's log: a local file that its step prints to, and the part of it that is stored."""

import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from pctl.scheduler.attempts import LINES_LEFT_OUT
from pctl.shared.settings import Settings

_HEAD_BYTES = 200_000
_TAIL_BYTES = 800_000
"""An error is at the end."""
_LINE_CHARACTERS = 10_000


class Log:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self._settings, self._began = path, settings, time.monotonic()
        self._head: list[bytes] = []
        self._tail: deque[bytes] = deque()
        self._read = self._head_bytes = self._tail_bytes = self._left_out = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def note(self, line: str) -> None:
        with suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            print(f"[{self.seconds:6.1f} s] {line}", file=file)

    def excerpt(self) -> str:
        """The beginning and the end, without secrets."""
        with self.path.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if line.endswith(b"\n"):  # Half a secret would escape the mask.
                    self._read += len(line)
                    self._add(line)
        gap = [f"{LINES_LEFT_OUT}{self._left_out}\n".encode()] if self._left_out else []
        return self._settings.mask(b"".join([*self._head, *gap, *self._tail]).decode(errors="replace"))

    def _add(self, line: bytes) -> None:
        if len(line) > _LINE_CHARACTERS:
            text, half = self._settings.mask(line.decode(errors="replace")), _LINE_CHARACTERS // 2
            line = (f"{text[:half]} … {text[-half:]}" if len(text) > _LINE_CHARACTERS else text).encode()
        if self._head_bytes < _HEAD_BYTES:
            self._head.append(line)
            self._head_bytes += len(line)
            return
        self._tail.append(line)
        self._tail_bytes += len(line)
        while self._tail_bytes > _TAIL_BYTES:
            self._tail_bytes -= len(self._tail.popleft())
            self._left_out += 1
