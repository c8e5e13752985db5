"""The runner's handle on the child process in which steps run."""

import json
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import psutil

from pctl.worker.runtime.child import StepRequest


class StepProcess:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, request: StepRequest) -> Iterator[dict[str, Any]]:
        """The step's events. The last is `done` or `ended`."""
        process = self._process
        if not process or process.poll() is not None:
            command = [sys.executable, "-P", "-u", "-m", "pctl.worker.runtime.child"]
            process = subprocess.Popen(command, env=self._environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self._process = process
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(request.encode() + b"\n")
            process.stdin.flush()
        try:
            while (line := process.stdout.readline()).endswith(b"\n"):
                if (event := json.loads(line))["kind"] in ("done", "ended"):
                    break
                yield event
            else:
                event = {"kind": "ended", "outcome": "failed", "cause": _exit_cause(process.wait())}
        except BaseException:
            self.kill()  # Or the next task would be handed the rest of this one's events.
            raise
        yield event

    def cpu_seconds(self) -> float:
        with suppress(psutil.Error):
            if process := self._process:
                return float(sum(psutil.Process(process.pid).cpu_times()[:2]))
        return 0.0

    def kill(self) -> None:
        """Any thread may call it, and a signal handler, so it must not wait: `Popen.wait` takes a lock."""
        process, self._process = self._process, None
        if process:
            process.kill()


def _exit_cause(status: int) -> str:
    if status >= 0:
        return f"The step's process exited with status {status}."
    hint = " The system does that when memory runs out." if -status == signal.SIGKILL else ""
    return f"The step's process was killed by {signal.Signals(-status).name}.{hint}"
