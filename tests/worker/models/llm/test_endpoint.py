import threading
import time
import traceback
from dataclasses import replace
from email.utils import formatdate

import pytest

from pctl.shared.errors import StepError, UnavailableError
from pctl.worker.models.llm import chat, endpoint
from tests.llm_stand_in import KEY, Answer, StandIn

POSTS = [f"Правителството ни лъже {n} пъти" for n in range(40)]


def test_sixteen_requests_are_in_flight_at_once(task):
    together = threading.Barrier(16, timeout=20)

    def wait_for_the_others(request):
        together.wait()

    with StandIn(answer=wait_for_the_others) as server:
        assert task.translate(server.llm, POSTS[:32])[1] == {"translated": 32}


def test_errors_timeouts_and_replies_that_are_no_completion_are_ridden_out(task, monkeypatch):
    monkeypatch.setattr(endpoint, "TIMEOUT_SECONDS", 1)
    script = [Answer(status=500), Answer(delay=60), Answer(body=b"<html>"), Answer(body=b'{"error": "busy"}')]
    with StandIn([*script, *[Answer(status=429)] * 12]) as server:
        assert task.translate(server.llm, POSTS[:1])[1] == {"translated": 1}
    assert len(server.requests) >= 17


def test_a_rate_limit_pauses_every_thread(task, monkeypatch):
    monkeypatch.setattr(chat, "CONCURRENCY", 2)
    with StandIn([Answer(delay=0.7), Answer(status=429, headers={"Retry-After": "1.5"})]) as server:
        assert task.translate(server.llm, POSTS[:4])[1] == {"translated": 4}
    _, limited, *later = server.requests
    assert min(request.time for request in later) >= limited.time + 1.5


@pytest.mark.parametrize("as_date", [False, True])
def test_a_rate_limit_that_lasts_for_hours_ends_the_attempt(task, as_date):
    until = formatdate(time.time() + 7200, usegmt=True) if as_date else "7200"
    with StandIn([Answer(status=429, headers={"Retry-After": until})]) as server:
        with pytest.raises(UnavailableError, match="HTTP 429"):
            task.translate(server.llm, POSTS[:1])
        assert len(server.requests) == 1


def test_a_second_attempt_pays_only_for_what_the_first_did_not_get(task):
    with (
        StandIn([Answer()] * 25, answer=lambda request: Answer(status=503)) as failing,
        pytest.raises(UnavailableError, match="HTTP 503"),
    ):
        task.translate(failing.llm, POSTS)
    with StandIn() as server:
        assert task.translate(server.llm, POSTS)[1] == {"translated": 40}
    assert sorted(request.post for request in failing.requests[:25] + server.requests) == sorted(POSTS)


@pytest.mark.parametrize(
    ("answer", "cure"),
    [
        (Answer(status=401), "PCTL_LLM_KEY"),
        (Answer(status=404), "PCTL_LLM_URL"),
        (Answer(status=400), "rejects every request"),
        (Answer(status=429, body=b'{"error": {"code": "insufficient_quota"}}'), "Add credit"),
    ],
)
def test_a_lasting_fault_fails_at_once_with_the_cure_and_without_the_key(task, answer, cure):
    with StandIn(answer=lambda request: answer) as server, pytest.raises(StepError, match=cure) as caught:
        task.translate(server.llm, POSTS[:1])
    assert len(server.requests) <= 2
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert not list(task.kept.iterdir())


def test_a_rejected_row_costs_only_that_row(task):
    with StandIn(answer=lambda request: Answer(status=400) if request.post == POSTS[1] else None) as server:
        rows, counts = task.translate(server.llm, POSTS[:3])
    assert [row["status"] for row in rows] == ["ok", "llm_failed", "ok"]
    assert counts == {"translated": 2, "rejected": 1}


def test_options_that_the_model_refuses_are_left_out(task):
    def refuse(request):
        for name in ("max_tokens", "temperature"):
            if name in request.body:
                return Answer(f"Unsupported parameter: '{name}'", status=400)
        return None

    with StandIn(answer=refuse) as server:
        assert task.translate(server.llm, POSTS)[1] == {"translated": 40}


def test_a_key_that_is_echoed_reaches_no_file(task):
    with StandIn([Answer(f"They all lie to {KEY}")]) as server:
        rows, _ = task.translate(server.llm, POSTS[:1])
    assert rows[0]["text"] == "They all lie to ***"
    assert [KEY in path.read_text() for path in task.kept.iterdir()] == [False]


@pytest.mark.parametrize("key", ["", KEY])
def test_nothing_meant_for_openai_is_taken_from_the_environment(task, monkeypatch, key):
    with StandIn() as server, StandIn() as other:
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: ambient\nAuthorization: Bearer ambient")
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        task.translate(replace(server.llm, key=key), POSTS[:1])
    assert not other.requests
    assert "ambient" not in str(server.requests[0].headers)
    assert server.requests[0].headers["authorization"] == f"Bearer {key or 'none'}"


def test_a_missing_or_wrong_setting_is_named_before_anything_is_sent(task):
    with StandIn() as server:
        for llm, cure in [
            (None, "Set PCTL_LLM_URL"),
            (replace(server.llm, model="other"), "PCTL_LLM_MODEL is 'other'"),
            (replace(server.llm, url=server.url.removeprefix("http://")), "must start with http"),
            (replace(server.llm, key="two\nlines"), "Copy the key again"),
        ]:
            with pytest.raises(StepError, match=cure):
                task.translate(llm, POSTS[:1])
    assert not server.requests
