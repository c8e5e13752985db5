"""Jobs that share tasks, and the commands that steer them."""

import signal

import pytest

from tests.faults.scene import calm, dump, outcome, score
from tests.system import is_gone, step_processes, until


def test_the_same_job_twice_at_once_runs_once_and_cancelling_one_spares_the_other(cluster, llm):
    for _ in range(2):
        cluster.start("worker")
    file = cluster.write("dump.jsonl", rows := dump(12, held=[0]))
    for submit in [cluster.start("submit", "score", file, "--model", "zero-shot", "--shard-rows", 4) for _ in range(2)]:
        assert submit.wait() == 0
    llm.until_holding()
    until(lambda: len(cluster.tasks(cluster.job_ids()[-1], state="done")) == 4)
    started_it = next(
        job
        for job in cluster.job_ids()[1:]
        if any(f"shard 1 (job {job}" in each.log.read_text() for each in cluster.started)
    )
    [other] = set(cluster.job_ids()[1:]) - {started_it}
    cluster.run("cancel", started_it)
    seconds = cluster.tasks(other)[0].seconds
    until(lambda: cluster.tasks(other)[0].seconds > seconds + 3)
    llm.gate.set()
    assert outcome(cluster, other) == calm(rows)
    assert len(llm.asked()) == len(rows)
    assert {task.attempts for task in cluster.tasks(other)} == {1}
    assert "was cancelled" in cluster.run("wait", started_it, status=1).stderr


def test_cancel_stops_running_work_and_retry_runs_only_the_rest(local, llm):
    job = score(local, rows := dump(12, held=[5]))
    llm.until_holding()
    until(lambda: len(local.tasks(job, state="done")) == 2)
    steps = [process for worker in local.workers() for process in step_processes(worker.pid)]
    local.run("cancel", job)
    until(lambda: all(map(is_gone, steps)))
    assert [task["state"] for task in local.json("status", job)["tasks"]] == ["done"] * 2 + ["cancelled"] * 4
    llm.gate.set()
    local.run("retry", job)
    assert outcome(local, job) == calm(rows)
    assert [task.attempts for task in local.tasks(job)] == [1, 1, 2, 1, 1, 1]


def test_ctrl_c_only_stops_watching_and_followers_see_the_end(local, llm):
    file = local.write("dump.jsonl", rows := dump(8, held=[5]))
    submit = local.start("submit", "score", file, "--model", "zero-shot", "--shard-rows", 4, "--wait")
    llm.until_holding()
    job = local.job_ids()[-1]
    logs, watch = local.start("logs", "-f", job), local.start("status", job, "--watch")
    until(lambda: "shard 2) #1" in logs.log.read_text() and "running" in watch.log.read_text())
    submit.send_signal(signal.SIGINT)
    assert submit.wait() == 130
    local.run("gc", "--keep-days", 0, "--yes")
    llm.gate.set()
    assert (logs.wait(), watch.wait()) == (0, 0)
    assert logs.log.read_text().count("Started") == logs.log.read_text().count("Done") == 4
    assert outcome(local, job) == calm(rows)


def test_an_unreadable_job_leaves_the_others_alone_and_can_be_cancelled(local):
    local.run("wait", good := score(local, dump(4)))
    local.store.put("jobs/damaged", b'{"id": "dam')
    local.store.put("open/damaged.0001", b"")
    local.store.put(f"summaries/{good}", b"")
    local.store.put("workers/host.1", b"{")
    listed = local.json("status")
    assert (listed["jobs"][-1]["id"], listed["jobs"][-1]["state"], list(listed["unreadable"])) == (
        good,
        "done",
        ["damaged"],
    )
    assert "Job damaged cannot be read" in local.run("status").stdout
    assert "is cancelled" in local.run("cancel", "damaged").stdout
    assert "Job damaged" in local.run("gc", "--keep-days", 0, "--yes").stdout
    assert local.job_ids() == []
    assert not list((local.settings.cache / "files").rglob("*.parquet"))  # The texts have left the cache too.


def test_a_look_from_a_shell_with_another_cache_starts_no_second_worker(local, llm):
    job = score(local, dump(4, held=[0]))
    llm.until_holding()
    until(lambda: len(local.workers()) == 2)
    local.run("status", job, PCTL_CACHE=str(other := local.folder / "other"))
    assert not other.exists()  # A worker's log is opened there before it starts.


@pytest.mark.parametrize(
    ("function", "told"),
    [("graph.Graph.job", "No job was queued"), ("local.LocalDispatch.send", "was queued. `pctl wait")],
)
def test_ctrl_c_in_submit_says_whether_the_job_was_queued(local, function, told):
    interrupting = local.patched(
        "import signal\nfrom pctl.scheduler import local\nfrom pctl.scheduler.plans import graph\n"
        f"{function} = lambda *_, **__: signal.raise_signal(signal.SIGINT)\n"
    )
    file = local.write("dump.jsonl", dump(4))
    assert told in local.run("submit", "score", file, "--model", "zero-shot", status=130, **interrupting).stderr
    assert len(local.job_ids()) == (1 if told.startswith("No") else 2)


def test_sigterm_in_results_leaves_no_part_of_a_file(local):
    local.run("wait", job := score(local, dump(4)))
    (out := local.folder / "out").mkdir()
    terminating = local.patched("import os, signal\nos.fsync = lambda _: signal.raise_signal(signal.SIGTERM)\n")
    local.run("results", job, "--out", out / "scored.csv", status=143, **terminating)
    assert list(out.iterdir()) == []


def test_doctor_names_each_cure_and_no_secret(cluster, own_redis, llm):
    assert "Run `pctl worker`" in cluster.run("doctor", status=1).stdout
    cluster.start("worker")
    until(lambda: len(cluster.workers()) == 2)
    assert {finding["state"] for finding in cluster.json("doctor")} == {"ok"}
    own_redis.kill()
    told = cluster.run("doctor", status=1, PCTL_LLM_URL=f"{llm.url}/wrong").stdout
    assert "Start Redis" in told
    assert "usually ends in /v1" in told
    assert not any(secret in told for secret in cluster.settings.secrets)
