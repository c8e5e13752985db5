"""What becomes of a job, through the real commands, when the LLM fails."""

import shutil

import pytest

from tests.end_to_end.test_stored_data import STORES
from tests.faults.scene import calm, dump, outcome, prepare, score
from tests.llm_stand_in import Answer, StandIn, as_text


@pytest.fixture
def llm(local):
    with StandIn() as server:
        local.env |= server.environment | {"PCTL_SILENCE_SECONDS": "3"}
        yield server


def fail_at(llm, rows, answer=None):
    """From now on, and with the requests so far forgotten."""
    texts = {row["text"] for row in rows}
    llm.answer, llm.requests = lambda request: answer if request.post in texts else None, []


def asked(llm):
    return sorted(request.post for request in llm.requests)


def texts_of(rows):
    return sorted(row["text"] for row in rows)


def test_an_endpoint_that_refuses_everything_fails_the_job_until_it_is_mended(local, llm):
    prepare(local, llm)
    llm.answer = lambda request: Answer("I can't help with that.")
    job = score(local, rows := dump(3))
    assert "even to a harmless question" in local.run("wait", job, status=1).stderr
    assert "harmless question" in local.run("predict", "--model", "zero-shot", "smears", status=1).stderr
    fail_at(llm, [])
    local.run("retry", job)
    assert outcome(local, job) == calm(rows)


def test_a_job_whose_rows_are_mostly_rejected_fails_and_a_retry_pays_only_for_those(local, llm):
    prepare(local, llm)
    rows = dump(7)
    fail_at(llm, rows[3:], Answer(status=400))
    job = score(local, rows, shard_rows=2)
    assert "no usable reply for 4 of the 7 rows" in local.run("wait", job, status=1).stderr
    fail_at(llm, [])
    local.run("retry", job)
    assert outcome(local, job) == calm(rows)
    assert asked(llm) == texts_of(rows[3:])


def test_a_few_failed_rows_keep_their_place_even_alone_in_a_shard_and_are_never_reused(local, llm):
    prepare(local, llm)
    rows = dump(5)
    fail_at(llm, [rows[1], rows[4]], Answer(finish_reason="content_filter"))
    job = score(local, rows)
    assert [status for _, _, status in outcome(local, job)] == ["ok", "llm_failed", "ok", "ok", "llm_failed"]
    fail_at(llm, [rows[4]], Answer(""))
    again = score(local, rows)
    assert outcome(local, again) == [*calm(rows[:4]), ("row-4", [], "llm_failed")]
    fail_at(llm, [])
    local.run("retry", again)
    assert outcome(local, again) == calm(rows)
    assert asked(llm) == texts_of(rows[4:])


def test_an_old_model_scores_translations_and_a_mended_translation_costs_only_its_row(local, llm):
    shutil.copytree(STORES / "format-1", local.settings.store)
    rows = [{"id": "en", "text": "full of smears"}, {"id": "uk", "text": "Вони брешуть нам кожного дня"}]
    command = "score", local.write("mixed.jsonl", rows), "--model", "zero-shot@1", "--translate"
    fail_at(llm, rows[1:], Answer(status=400))
    assert outcome(local, local.submit(*command)) == [("en", ["Smears"], "ok"), ("uk", [], "llm_failed")]
    assert local.json("submit", *command, "--dry-run")["llm_calls"] > 0
    fail_at(llm, rows[1:], Answer(as_text("I doubt them")))
    assert outcome(local, local.submit(*command)) == [("en", ["Smears"], "ok"), ("uk", ["Doubt"], "ok")]
    assert asked(llm) == ["I doubt them", rows[1]["text"]]


def test_a_job_whose_paraphrases_mostly_fail_has_failed(local, llm):
    rows = [row | {"labels": ["Doubt"]} for row in dump(3)]
    command = "augment", local.write("train.jsonl", rows), "--method", "paraphrase", "--set", "rare_share=1"
    fail_at(llm, rows[1:], Answer(""))
    assert "6 of the 9" in local.run("submit", *command, "--wait", status=1).stderr
    fail_at(llm, [])
    local.submit(*command, "--out", "more.jsonl")
    assert len(local.read("more.jsonl")) == 9
    assert set(asked(llm)) == set(texts_of(rows[1:]))
