"""Each task goes only to a worker that may and can run it."""

import re

from tests.faults.scene import GatedLlm, calm, dump, outcome, score
from tests.system import until

NO_LLM = {"PCTL_LLM_URL": "", "PCTL_LLM_MODEL": "", "PCTL_LLM_KEY": ""}


def senders(llm):
    """Pairs of a dump's name and the key under which its rows came."""
    return {(each.post.split()[0], each.headers["authorization"].split()[-1]) for each in llm.requests if each.post}


def stored_bytes(system):
    return b"".join(
        str(path).encode() + path.read_bytes() for path in (system.folder / "store").rglob("*") if path.is_file()
    )


def test_local_jobs_each_use_the_endpoint_and_key_that_they_were_submitted_with(local, llm):
    first = score(local, dump(4, held=[0], name="first"))
    llm.until_holding()
    with GatedLlm() as other:
        second = score(local, dump(4, name="second"), **other.environment | {"PCTL_LLM_KEY": "key-of-the-second"})
        third = score(local, dump(4, name="third"), PCTL_LLM_KEY="key-of-the-third")
        for job in (second, third):
            local.run("wait", job, **NO_LLM)
        llm.gate.set()
        local.run("wait", first, **other.environment)
        assert senders(other) == {("second", "key-of-the-second")}
    assert senders(llm) == {("first", llm.llm.key), ("third", "key-of-the-third")}
    assert not re.search(rb"key-of-the|sk-stand-in|127\.0\.0\.1", stored_bytes(local))


def test_a_shell_with_another_endpoint_neither_resumes_nor_retries_a_job_there(local, llm):
    job = score(local, rows := dump(4, held=[0]))
    llm.until_holding()
    local.kill_workers()
    llm.gate.set()
    with GatedLlm() as other:
        until(lambda: "its own LLM endpoint" in local.run("status", job, **other.environment).stdout)
        local.run("cancel", job)
        for settings in (other.environment, NO_LLM):
            assert "submitted with" in local.run("retry", job, status=2, **settings).stderr
        local.run("retry", job, PCTL_LLM_KEY="a-corrected-key")
        assert outcome(local, job) == calm(rows)
        assert other.requests == []
    assert ("row", "a-corrected-key") in senders(llm)


def test_on_a_cluster_a_job_waits_for_its_endpoint_and_the_worker_brings_the_key(cluster, llm):
    with GatedLlm() as other:
        cluster.start("worker", **other.environment)
        job = score(cluster, rows := dump(4), PCTL_LLM_KEY="", PCTL_LLM_URL=f"{llm.url}/")
        cluster.run("retry", job, **other.environment)
        cluster.run("wait", score(cluster, dump(4, name="theirs"), **other.environment))
        assert "that the job was submitted with" in cluster.status(job).waiting_for
        cluster.start("worker", "--queues", "llm")
        assert outcome(cluster, job) == calm(rows)
        assert senders(other) == {("theirs", other.llm.key)}
    assert senders(llm) == {("row", llm.llm.key)}


def test_a_job_that_names_no_endpoint_sends_nothing(local, llm):
    as_in_0_2 = local.patched(
        "import sys\nif 'submit' in sys.argv:\n"
        " from pctl.scheduler import routes\n routes.fingerprint = lambda *_: None\n"
    )
    local.start("worker")
    assert "Submit the job again" in local.run("wait", score(local, dump(4), **as_in_0_2), status=1).stderr
    assert llm.requests == []


def add_synonyms(system, **variables):
    rows = [{"id": "1", "text": "the awful crook is a liar", "labels": ["Smears"]}]
    return system.submit("augment", system.write("rows.jsonl", rows), "--method", "synonyms", **variables)


def test_a_worker_without_wordnet_steps_aside_and_status_says_what_the_task_waits_for(cluster):
    cluster.start("worker", "--queues", "cpu", WNSEARCHDIR=str(cluster.folder))
    job = add_synonyms(cluster)
    until(lambda: "whose machine can run synonyms" in str(cluster.status(job).waiting_for))
    assert "needs WordNet" in cluster.run("status", job).stdout
    cluster.start("worker", "--queues", "cpu")
    cluster.run("wait", job)
    assert [task.attempts for task in cluster.tasks(job, "synonyms")] == [2]


def test_on_one_machine_a_task_that_no_worker_can_run_fails_with_the_cause(local):
    only_in_workers = (
        f"import os, sys\nif 'submit' not in sys.argv: os.environ['WNSEARCHDIR'] = {str(local.folder)!r}\n"
    )
    job = add_synonyms(local, **local.patched(only_in_workers))
    until(lambda: local.status(job).summary.state == "failed")
    assert "needs WordNet" in local.run("wait", job, status=1).stderr
    assert [task.attempts for task in local.tasks(job, "synonyms")] == [1]
