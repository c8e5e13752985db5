"""One request to an OpenAI-compatible endpoint, and the whole policy for when it fails."""

import math
import random
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import openai
from pydantic import BaseModel, ValidationError

from pctl.shared.errors import StepError, UnavailableError
from pctl.shared.settings import Llm
from pctl.worker.models.llm.replies import Reply

TIMEOUT_SECONDS = 180.0
"""For one reply. A local server may answer the requests in flight one after another."""
FIRST_PAUSE_SECONDS = 0.5
TRIES = 8
"""Failures of one request, rate limits aside, before the attempt gives up. The pauses between them last a minute."""
PATIENCE_SECONDS = 600.0
"""How long to go on while no request at all gets a reply."""

_OPTIONS = ("max_tokens", "temperature", "seed")
"""Some endpoints refuse one of these, and can do without it."""
_CHECK_KEY = "Set PCTL_LLM_KEY on the worker to a key that may use the model."
_CHECK_ADDRESS = "Check PCTL_LLM_MODEL, and PCTL_LLM_URL, which usually ends in /v1."
_CURES = {401: _CHECK_KEY, 402: "Add credit to the account.", 403: _CHECK_KEY, 404: _CHECK_ADDRESS, 405: _CHECK_ADDRESS}


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice]


class _Client(openai.OpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        # The library would add OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and others, which are meant for another endpoint.
        json = "application/json"
        return {"Accept": json, "Content-Type": json, "User-Agent": "pctl", **self.auth_headers}


class _RejectedError(Exception):
    """The endpoint will not take a request as it is."""


class Endpoint:
    """Threads share one, so that a rate limit met by any of them pauses all."""

    def __init__(self, llm: Llm, tries: int | None = None) -> None:
        if not llm.url.startswith(("http://", "https://")):
            raise StepError("PCTL_LLM_URL must start with http:// or https://.")
        if not (llm.key.isascii() and llm.key.isprintable()):
            raise StepError("PCTL_LLM_KEY has a character that no key has. Copy the key again.")
        self._key, self._tries = llm.key, tries or TRIES
        # A value left out would be read from the environment, and the library refuses an empty key.
        self._client = _Client(base_url=llm.url, api_key=llm.key or "none", admin_api_key="", max_retries=0)
        self._dropped: set[str] = set()
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._resume_at = self._replied_at = time.monotonic()

    def complete(self, request: Mapping[str, Any]) -> Reply:
        """The first of the request's messages must hold no text of the user's."""
        while True:
            sent = {name: value for name, value in request.items() if name not in self._dropped}
            with suppress(_RejectedError):
                return self._send(sent)
            if self._takes_other_text(sent):
                return Reply(fault="rejected")

    def stop(self) -> None:
        """Send nothing more. Requests in flight still end, since they are paid for."""
        self._stopped.set()

    def close(self) -> None:
        self._client.close()

    def _takes_other_text(self, request: Mapping[str, Any]) -> bool:
        """Tell a bad row from a bad setting or an empty account, which get the same status but would cost every row."""
        try:
            self._send({**request, "messages": [request["messages"][0], {"role": "user", "content": "Say OK."}]})
        except _RejectedError as error:
            refused = {name for name in _OPTIONS if name in request and name in str(error)}
            if not refused:
                raise StepError(f"The LLM endpoint rejects every request: {error}. {_CHECK_ADDRESS}") from None
            self._dropped.update(refused)
            return False
        return True

    def _send(self, request: Mapping[str, Any]) -> Reply:
        failures = limits = 0
        while True:
            self._wait(0)
            try:
                return self._send_once(request)
            except openai.APIStatusError as error:
                self._raise_if_lasting(error)
                problem, asked = f"HTTP {error.status_code}", _retry_after(error.response.headers)
                limited = error.status_code == 429
            except openai.APIConnectionError as error:
                problem = "a timeout" if isinstance(error, openai.APITimeoutError) else "no connection"
                limited, asked = False, 0
            except ValidationError:
                problem, limited, asked = "a reply that is no chat completion", False, 0
            failures, limits = failures + (not limited), limits + limited
            pause = asked or _back_off(limits if limited else failures)
            if failures >= self._tries or time.monotonic() + pause > self._replied_at + PATIENCE_SECONDS:
                raise UnavailableError(
                    f"The LLM endpoint keeps failing, last with {problem}. Check PCTL_LLM_URL and the account's "
                    "limits, then retry the job: the replies so far are kept."
                )
            if limited or asked:
                with self._lock:
                    self._resume_at = max(self._resume_at, time.monotonic() + pause)
            self._wait(pause)

    def _send_once(self, request: Mapping[str, Any]) -> Reply:
        timeout = openai.Timeout(TIMEOUT_SECONDS, connect=10)
        response = self._client.chat.completions.with_raw_response.create(**request, timeout=timeout)
        choices = _Completion.model_validate_json(response.content).choices
        self._replied_at = time.monotonic()
        choice = choices[0] if choices else _Choice()
        if choice.message.refusal or choice.finish_reason == "content_filter":
            return Reply(fault="refused")
        text = self._without_key(choice.message.content or "")
        return Reply(text=text, fault="cut_off" if choice.finish_reason == "length" else None)

    def _raise_if_lasting(self, error: openai.APIStatusError) -> None:
        status = error.status_code
        if status in (400, 413, 422):
            raise _RejectedError(ascii(self._without_key(str(error.body))[:300])) from None
        if error.code == "insufficient_quota":
            raise StepError(f"The LLM account has used up its quota. {_CURES[402]}") from None
        if status < 500 and status not in (408, 409, 425, 429):
            # The endpoint's own words are left out: they often quote part of the key.
            cure = _CURES.get(status, _CHECK_ADDRESS)
            raise StepError(f"The LLM endpoint answered HTTP {status}. {cure}") from None

    def _wait(self, seconds: float) -> None:
        """Wait this long, and for as long as any thread was told to."""
        until = time.monotonic() + seconds
        while not self._stopped.wait(max(until, self._resume_at) - time.monotonic()):
            if time.monotonic() >= self._resume_at:
                return
        raise UnavailableError("The request was not sent, because another one failed.")

    def _without_key(self, text: str) -> str:
        # A placeholder key such as "none" is also an ordinary word.
        return text.replace(self._key, "***") if len(self._key) > 7 else text


def check_endpoint(llm: Llm) -> None:
    """Ask for one token, without trying again."""
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say OK."}]
    with closing(Endpoint(llm, tries=1)) as endpoint:
        endpoint.complete({"model": llm.model, "messages": messages, "max_tokens": 1})


def _back_off(failures: int) -> float:
    return FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 6) * random.uniform(0.8, 1.2)


def _retry_after(headers: Mapping[str, str]) -> float:
    """Seconds that the endpoint asked for, as a number or as a date, or 0."""
    value, seconds = headers.get("retry-after", ""), 0.0
    with suppress(ValueError):
        seconds = parsedate_to_datetime(value).timestamp() - time.time()
    with suppress(ValueError):
        seconds = float(value)
    return max(seconds, 0.0) if math.isfinite(seconds) else 0.0
