"""One request to an OpenAI-compatible endpoint, and the whole policy for when it fails."""

import math
import threading
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai
import tenacity
from pydantic import BaseModel, ValidationError

from pctl.shared.errors import StepError, UnavailableError
from pctl.shared.settings import Llm
from pctl.worker.models.llm.replies import Fault, Reply, without_thoughts
from pctl.worker.work import Progress, no_progress

FIRST_PAUSE_SECONDS = 0.5
TRIES = 8
"""Failures of one request, rate limits aside, before it is given up. The pauses between them last a minute."""
TIMEOUTS = 2
"""How many of those may be timeouts, each of which takes long and may be paid for."""
PATIENCE_SECONDS = 600.0
"""How long to go on while no request at all gets a reply."""

Request = Mapping[str, Any]

_OPTIONS = ("response_format", "max_tokens", "max_completion_tokens", "seed", "temperature")
"""Some endpoints refuse one of these, and can do without it."""
_CHECK_KEY = "Set PCTL_LLM_KEY on the worker to a key that may use the model."
_CHECK_ADDRESS = "Check PCTL_LLM_MODEL, and PCTL_LLM_URL, which usually ends in /v1."
_CURES = {401: _CHECK_KEY, 402: "Add credit to the account.", 403: _CHECK_KEY, 404: _CHECK_ADDRESS, 405: _CHECK_ADDRESS}
_ROW_FAULTS: dict[int, Fault] = {500: "server_error", 504: "timeout"}
"""The passing failures that one text can cause again and again."""


class _Part(BaseModel):
    type: str = "text"
    text: str | None = None


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None

    @property
    def parts(self) -> list[_Part]:
        return self.content if isinstance(self.content, list) else [_Part(text=self.content)]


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


class _TransientError(Exception):
    """A failure that may pass. It has a `fault` if the request's own text could also be its cause."""

    def __init__(self, problem: str, fault: Fault | None = None, *, limited: bool = False, pause: float = 0) -> None:
        super().__init__(problem)
        self.fault, self.limited, self.pause = fault, limited, pause

    def for_user(self) -> UnavailableError:
        cure = (
            "Raise PCTL_LLM_TIMEOUT_SECONDS or lower PCTL_LLM_CONCURRENCY"
            if self.fault == "timeout"
            else "Check PCTL_LLM_URL and the account's limits"
        )
        return UnavailableError(f"The LLM endpoint keeps failing, last with {self}. {cure}, then try again.")


class Endpoint:
    """Threads share one, so that a rate limit met by any of them pauses all."""

    def __init__(self, llm: Llm, tries: int | None = None) -> None:
        if not llm.url.startswith(("http://", "https://")):
            raise StepError("PCTL_LLM_URL must start with http:// or https://.")
        if not (llm.key.isascii() and llm.key.isprintable()):
            raise StepError("PCTL_LLM_KEY has a character that no key has. Copy the key again.")
        self._key, self._tries = llm.key, tries or TRIES
        url = urlsplit(llm.url)
        query = dict(parse_qsl(url.query))
        # Azure's deployments, whose URLs carry a version, take the key in a header of their own.
        azure: dict[str, str | openai.Omit] = {"api-key": llm.key, "Authorization": openai.omit}
        self._headers = azure if "api-version" in query else {}
        self._client = _Client(
            base_url=f"{url.scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/chat/completions')}",
            default_query=query,
            # A value left out would be read from the environment, and the library refuses an empty key.
            api_key=llm.key or "none",
            admin_api_key="",
            max_retries=0,
            timeout=openai.Timeout(llm.timeout, connect=10),
            # A redirect would take the texts to an address that the user did not set.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        self.progress: Progress = no_progress
        self._dropped: set[str] = set()
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._resume_at = self._replied_at = time.monotonic()

    def complete(self, request: Request) -> Reply:
        """The first of the request's messages must hold no text of the user's.

        A bad row and a bad setting get the same status, so a request that fails is sent again without the row's text.
        """
        while True:
            sent = self._adapted(request)
            try:
                return self._send(sent)
            except _RejectedError:
                if self._takes_other_text(sent):
                    return Reply(fault="rejected")
            except _TransientError as error:
                if error.fault and self._answers(_without_text(sent)):
                    return Reply(fault=error.fault)
                # Some servers answer an option that they lack with HTTP 500.
                plain = {name: value for name, value in sent.items() if name != "response_format"}
                if error.fault != "server_error" or plain == sent or not self._answers(_without_text(plain)):
                    raise error.for_user() from None
                self._dropped.add("response_format")

    def complete_if_accepted(self, request: Request) -> Reply | None:
        """For a request that may ask too much, such as more tokens than the model's context holds."""
        try:
            return self._send(self._adapted(request))
        except _RejectedError:
            return None
        except _TransientError as error:
            if error.fault:
                return None
            raise error.for_user() from None

    def stop(self) -> None:
        """Send nothing more. Requests in flight still end, since they are paid for."""
        self._stopped.set()

    def close(self) -> None:
        self._client.close()

    def _adapted(self, request: Request) -> Request:
        # The old name comes first: a model that wants the new one says so, but an older server may ignore the new one.
        if "max_tokens" in self._dropped:
            request = {**request, "max_completion_tokens": request["max_tokens"]}
        return {name: value for name, value in request.items() if name not in self._dropped}

    def _takes_other_text(self, request: Request) -> bool:
        """If not, an option is dropped: one that the endpoint names, or else the one that most servers lack."""
        try:
            self._send(_without_text(request))
        except _RejectedError as error:
            named = [name for name in _OPTIONS if name in str(error)]
            suspects = [name for name in (*named, "response_format") if name in request]
            if not suspects:
                raise StepError(f"The LLM endpoint rejects every request: {error}. {_CHECK_ADDRESS}") from None
            self._dropped.add(suspects[0])
            return False
        except _TransientError as error:
            raise error.for_user() from None
        return True

    def _answers(self, request: Request) -> bool:
        with suppress(_RejectedError, _TransientError):
            self._send_once(request)
            return True
        return False

    def _send(self, request: Request) -> Reply:
        failures: list[_TransientError] = []
        back_off = tenacity.wait_exponential(FIRST_PAUSE_SECONDS, max=64 * FIRST_PAUSE_SECONDS)

        def note(error: BaseException) -> bool:
            if isinstance(error, _TransientError):
                failures.append(error)
            return isinstance(error, _TransientError)

        def pause(state: tenacity.RetryCallState) -> float:
            return failures[-1].pause or (back_off + tenacity.wait_random(0, FIRST_PAUSE_SECONDS))(state)

        def give_up(state: tenacity.RetryCallState) -> bool:
            faults = Counter(error.fault for error in failures if not error.limited)
            too_late = time.monotonic() + state.upcoming_sleep > self._replied_at + PATIENCE_SECONDS
            return too_late or faults.total() >= self._tries or faults["timeout"] >= TIMEOUTS

        def sleep(seconds: float) -> None:
            if failures[-1].limited or failures[-1].pause:
                self.progress(phase="waiting on a rate limit")
                with self._lock:
                    self._resume_at = max(self._resume_at, time.monotonic() + seconds)
            self._wait(seconds)

        retry = tenacity.retry_if_exception(note)
        retrying = tenacity.Retrying(retry=retry, wait=pause, stop=give_up, sleep=sleep, reraise=True)
        return retrying(self._send_once, request)

    def _send_once(self, request: Request) -> Reply:
        self._wait(0)
        try:
            response = self._client.chat.completions.with_raw_response.create(**request, extra_headers=self._headers)
            choices = _Completion.model_validate_json(response.content).choices
        except openai.APIStatusError as error:
            raise self._meaning_of(error) from None
        except openai.APITimeoutError:
            raise _TransientError("a timeout", "timeout") from None
        except openai.APIConnectionError:
            raise _TransientError("no connection") from None
        except ValidationError:
            raise _TransientError("a reply that is no chat completion", "server_error") from None
        self._replied_at = time.monotonic()
        choice = choices[0] if choices else _Choice()
        parts = choice.message.parts
        if choice.message.refusal or choice.finish_reason == "content_filter" or "refusal" in (p.type for p in parts):
            return Reply(fault="refused")
        if choice.finish_reason == "length":
            return Reply(fault="cut_off")
        text = without_thoughts("".join(part.text or "" for part in parts if part.type == "text"))
        return Reply(text=self._without_key(text)) if text else Reply(fault="empty")

    def _meaning_of(self, error: openai.APIStatusError) -> Exception:
        status = error.status_code
        if status in (400, 413, 422, 501):
            return _RejectedError(ascii(self._without_key(str(error.body))[:300]))
        if error.code == "insufficient_quota":
            return StepError(f"The LLM account has used up its quota. {_CURES[402]}")
        if status < 500 and status not in (408, 409, 425, 429):
            # The endpoint's own words are left out: they often quote part of the key.
            return StepError(f"The LLM endpoint answered HTTP {status}. {_CURES.get(status, _CHECK_ADDRESS)}")
        pause = _retry_after(error.response.headers)
        return _TransientError(f"HTTP {status}", _ROW_FAULTS.get(status), limited=status == 429, pause=pause)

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
    """Ask for a few tokens, without trying again."""
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say OK."}]
    with closing(Endpoint(llm, tries=1)) as endpoint:
        endpoint.complete({"model": llm.model, "messages": messages, "max_tokens": 16})


def _without_text(request: Request) -> Request:
    return {**request, "messages": [request["messages"][0], {"role": "user", "content": "Say OK."}]}


def _retry_after(headers: Mapping[str, str]) -> float:
    """Seconds that the endpoint asked for, as a number or as a date, or 0."""
    value, seconds = headers.get("retry-after", ""), 0.0
    with suppress(ValueError):
        seconds = parsedate_to_datetime(value).timestamp() - time.time()
    with suppress(ValueError):
        seconds = float(value)
    return max(seconds, 0.0) if math.isfinite(seconds) else 0.0
