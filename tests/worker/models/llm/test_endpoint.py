import json
import threading
import time
import traceback
from dataclasses import replace
from email.utils import formatdate

import pytest

from pctl.shared.errors import StepError, UnavailableError
from pctl.worker.models.llm import chat
from tests.llm_stand_in import KEY, Answer, StandIn, as_text

POSTS = [f"Правителството ни лъже {n} пъти" for n in range(40)]


@pytest.mark.parametrize("concurrency", [16, 32])
def test_as_many_requests_as_were_set_are_in_flight_at_once(task, concurrency):
    together = threading.Barrier(concurrency, timeout=20)

    def wait_for_the_others(request):
        together.wait()

    with StandIn(answer=wait_for_the_others) as server:
        assert task.translate(replace(server.llm, concurrency=concurrency), POSTS[:32])[1] == {"translated": 32}


def test_errors_timeouts_and_replies_that_are_no_completion_are_ridden_out(task):
    script = [Answer(status=500), Answer(delay=60), Answer(body=b"<html>"), Answer(body=b'{"error": "busy"}')]
    with StandIn([*script, *[Answer(status=429)] * 12]) as server:
        assert task.translate(replace(server.llm, timeout=1), POSTS[:1])[1] == {"translated": 1}
    assert len(server.requests) >= 17


def test_a_rate_limit_pauses_every_thread(task):
    with StandIn([Answer(delay=0.7), Answer(status=429, headers={"Retry-After": "1.5"})]) as server:
        assert task.translate(replace(server.llm, concurrency=2), POSTS[:4])[1] == {"translated": 4}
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
    assert len(server.requests) <= 4
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert not list(task.kept.iterdir())


FAILURES = {
    "rejected": Answer(status=400),
    "refused": Answer(as_text(None)),
    "empty": Answer(""),
    "malformed": Answer("I'm sorry, but I can't help with that."),
    "cut_off": Answer('{"text": "They', finish_reason="length"),
    "server_error": Answer(status=500),
}


def completion(content):
    return Answer(body=json.dumps({"choices": [{"message": {"content": content}}]}).encode())


@pytest.mark.parametrize("fault", FAILURES)
def test_a_row_that_always_fails_costs_only_that_row_and_only_it_is_asked_about_again(task, fault):
    with StandIn(answer=lambda request: FAILURES[fault] if request.post == POSTS[1] else None) as server:
        rows, counts = task.translate(server.llm, POSTS[:3])
    assert [row["status"] for row in rows] == ["ok", "llm_failed", "ok"]
    assert counts == {"translated": 2, fault: 1}
    with StandIn() as server:
        assert task.translate(server.llm, POSTS[:3])[1] == {"translated": 3}
    assert [request.post for request in server.requests] == [POSTS[1]]


def test_a_row_that_always_times_out_costs_only_that_row(task, monkeypatch):
    monkeypatch.setattr(chat, "PASSES", 1)
    with StandIn(answer=lambda request: Answer(delay=60) if request.post == POSTS[1] else None) as server:
        assert task.translate(replace(server.llm, timeout=1), POSTS[:2])[1] == {"translated": 1, "timeout": 1}


@pytest.mark.parametrize("fault", ["rejected", "refused", "empty", "malformed"])
def test_a_row_that_fails_once_is_asked_about_again_at_once(task, fault):
    with StandIn([FAILURES[fault]]) as server:
        assert task.translate(server.llm, POSTS[:1])[1] == {"translated": 1}


@pytest.mark.parametrize("step", ["paraphrase", "translate", "zero_shot"])
@pytest.mark.parametrize("fault", FAILURES)
def test_an_endpoint_that_fails_at_every_post_gives_no_result_and_nothing_to_reuse(task, step, fault):
    with (
        StandIn(answer=lambda request: FAILURES[fault] if request.post else None) as server,
        pytest.raises(UnavailableError, match="harmless"),
    ):
        getattr(task, step)(server.llm, POSTS[:1])
    with StandIn() as server:
        getattr(task, step)(server.llm, POSTS[:1])
    assert (task.report.asked, task.report.failed) == (1, 0)


def test_an_endpoint_that_is_down_gives_no_result(task):
    with StandIn() as server:
        pass
    with pytest.raises(UnavailableError, match="no connection"):
        task.translate(server.llm, POSTS[:3])


def test_a_broken_endpoint_is_not_paid_for_a_whole_shard(task):
    with StandIn(answer=lambda request: FAILURES["empty"], delay=0.01) as server, pytest.raises(UnavailableError):
        task.zero_shot(replace(server.llm, concurrency=2), list(map(str, range(2000))))
    assert len(server.requests) < 500


def test_a_reasoning_model_gets_the_options_that_it_takes_and_room_to_think(task):
    def reason(request):
        if "max_tokens" in request.body:
            return Answer("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", status=400)
        if "temperature" in request.body:
            return Answer("Unsupported value: 'temperature'", status=400)
        return Answer("", finish_reason="length") if request.body["max_completion_tokens"] < 5000 else None

    with StandIn(answer=reason) as server:
        assert task.translate(replace(server.llm, concurrency=4), POSTS)[1] == {"translated": 40}
    assert len(server.requests) <= 40 + 4 * 5
    assert server.requests[-1].body["response_format"]["json_schema"]["schema"]["required"] == ["text"]


@pytest.mark.parametrize("answer", [Answer("no response_format", 400), Answer("Bad request", 422), Answer(status=500)])
def test_a_server_without_response_format_is_asked_without_it(task, answer):
    with StandIn(answer=lambda request: answer if "response_format" in request.body else None) as server:
        assert task.translate(server.llm, POSTS[:20])[1] == {"translated": 20}
    assert set(server.requests[-1].body) >= {"max_tokens", "temperature", "seed"}


def test_content_may_be_a_list_of_parts(task):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": as_text("A draft")}]}
    parts = [thought, {"type": "text", "text": '{"text": "They '}, {"type": "text", "text": 'lie"}'}]
    answers = {POSTS[0]: completion(parts), POSTS[1]: completion([{"type": "refusal", "refusal": "No."}])}
    with StandIn(answer=lambda request: answers.get(request.post)) as server:
        rows, counts = task.translate(server.llm, POSTS[:2])
    assert (rows[0]["text"], counts) == ("They lie", {"translated": 1, "refused": 1})


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_an_azure_url_keeps_its_version_and_gets_its_key_header(task, ending):
    with StandIn() as server:
        task.translate(replace(server.llm, url=f"{server.url}{ending}?api-version=2024-10-21"), POSTS[:1])
    [request] = server.requests
    assert request.path == "/v1/chat/completions?api-version=2024-10-21"
    assert (request.headers["api-key"], request.headers.get("authorization")) == (KEY, None)


def test_a_redirect_takes_no_text_elsewhere(task):
    with (
        StandIn() as other,
        StandIn([Answer(status=307, headers={"Location": f"{other.url}/chat/completions"})]) as server,
        pytest.raises(StepError, match="HTTP 307"),
    ):
        task.translate(server.llm, POSTS[:1])
    assert not other.requests


def test_a_key_that_is_echoed_reaches_no_file(task):
    with StandIn([Answer(as_text(f"They all lie to {KEY}"))]) as server:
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
