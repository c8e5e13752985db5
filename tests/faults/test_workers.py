"""Whatever happens to a worker, the job ends with the result of a calm run, or says why not."""

import shutil
import threading

import pytest
from safetensors.torch import load_file, save_file

from tests.faults.proxies import s3_proxy
from tests.faults.scene import calm, dump, outcome, score
from tests.processes import family
from tests.system import System, is_gone, signal_all, step_processes, until
from tests.tiny import QUICK, keyword_rows, quick_options

HARMS = ["killed", "frozen", "terminated"]


def harm(worker, how):
    """Returns a function that wakes a frozen worker."""
    processes = family(worker.pid)
    if how == "frozen":
        signal_all(processes, "suspend")
        return lambda: signal_all(processes, "resume")
    worker.kill() if how == "killed" else worker.terminate()
    assert worker.wait() == (0 if how == "terminated" else -9)
    until(lambda: all(map(is_gone, processes)))  # The step's process too, though nobody signalled it.
    return lambda: None


@pytest.mark.parametrize("how", HARMS)
def test_scoring_survives_its_worker_and_pays_for_no_reply_twice(cluster, llm, how):
    first, job = cluster.start("worker"), score(cluster, rows := dump(12, held=[5]))
    llm.until_holding()
    until(lambda: len(cluster.store.list("kept")) == 3)
    wake = harm(first, how)
    cluster.start("worker")
    llm.until_holding(2)
    wake()
    until(lambda: how == "killed" or "released" in first.log.read_text())
    llm.gate.set()
    assert outcome(cluster, job) == calm(rows)
    assert len(llm.asked()) == len(rows) + 1
    assert sorted(task.attempts for task in cluster.tasks(job, "zero_shot")) == [1, 1, 2]


@pytest.mark.parametrize(
    "how", ["killed", *(pytest.param(how, marks=pytest.mark.variant) for how in ("frozen", "terminated"))]
)
def test_an_upload_that_is_cut_short_is_done_again(cluster, minio, how):
    uploading, go_on = threading.Event(), threading.Event()

    def stall(request, forward):
        if request.command == "PUT" and "/files/" in request.path:
            uploading.set()
            go_on.wait()
        return forward()

    with s3_proxy(minio.url, stall) as url:
        first, job = cluster.start("worker", AWS_ENDPOINT_URL=url), score(cluster, rows := dump(4))
        until(uploading.is_set)
        if how == "terminated":
            threading.Timer(2, go_on.set).start()  # A clean shutdown lets an upload end.
        wake = harm(first, how)
        cluster.start("worker")
        assert outcome(cluster, job) == calm(rows)
        results = {entry.name: cluster.store.get(f"results/{entry.name}") for entry in cluster.store.list("results")}
        go_on.set()
        wake()
        until(lambda: how != "frozen" or "done in" in first.log.read_text())
        assert {name: cluster.store.get(f"results/{name}") for name in results} == results
        assert outcome(cluster, job) == calm(rows)


def train(system, base, epochs=120):
    options = ["--train", system.write("train.jsonl", keyword_rows()), "--base", base, "--seeds", 1]
    return system.submit("train", *options, *quick_options(QUICK | {"epochs": epochs}))


def weights(system, job):
    system.run("wait", job)
    return system.json("models", "show", "default")["members"][0]["files"]["files"]["model.safetensors"]


def test_training_that_is_killed_frozen_and_terminated_ends_with_the_same_weights(cluster, tiny_base, tmp_path_factory):
    def checkpoints():
        return {entry.name for entry in cluster.store.list("kept")}

    job = train(cluster, tiny_base)
    for how in HARMS:
        worker = cluster.start("worker", "--queues", "gpu", PCTL_CHECKPOINT_SECONDS="0.1")
        until(lambda log=worker.log: "started" in log.read_text())
        seen = checkpoints()
        until(lambda known=seen: checkpoints() - known)
        wake = harm(worker, how)
        if how == "frozen":
            thaw = wake
    thaw()  # It finds that its attempt has ended, and takes the task anew.
    resumed = weights(cluster, job)
    assert cluster.tasks(job)[0].attempts == 4
    assert "Going on from 1 kept file" in cluster.run("logs", job).stdout
    with System(tmp_path_factory.mktemp("calm")) as undisturbed:
        assert weights(undisturbed, train(undisturbed, tiny_base)) == resumed


def test_after_a_restart_of_the_machine_a_look_at_the_status_is_enough(local, llm):
    job = score(local, rows := dump(12, held=[5]))
    llm.until_holding()
    local.kill_workers()
    llm.gate.set()
    local.run("status")
    until(lambda: local.status(job).summary.state == "done")
    assert outcome(local, job) == calm(rows)


def test_a_task_that_always_kills_its_process_fails_after_three_attempts_and_can_be_retried(cluster, llm):
    worker, job = cluster.start("worker"), score(cluster, rows := dump(8, held=[0]))
    for attempt in (1, 2, 3):
        llm.until_holding(attempt)
        [holder] = [each for each in step_processes(worker.pid) if "llm" in "".join(each.parent().cmdline())]
        holder.kill()
    assert "killed by SIGKILL" in cluster.run("wait", job, status=1).stderr
    assert "killed by SIGKILL" in cluster.run("status", job).stdout
    tasks = [(task["state"], task["attempts"]) for task in cluster.json("status", job)["tasks"]]
    assert tasks == [("failed", 3), ("pending", 0), ("done", 1), ("done", 1)]
    assert "pctl retry" in cluster.run("results", job, "--out", "x.csv", status=2).stderr
    llm.gate.set()
    cluster.run("retry", job)
    assert outcome(cluster, job) == calm(rows)
    assert [task.attempts for task in cluster.tasks(job)] == [4, 1, 1, 1]


def test_a_step_that_hangs_is_ended_and_one_that_is_slow_is_not(local, llm):
    llm.delay = 0.5  # With one request at a time, the second shard takes longer than the limit.
    job = score(local, rows := dump(12, held=[0]), shard_rows=6, PCTL_STALL_SECONDS="2", PCTL_LLM_CONCURRENCY="1")
    until(lambda: "no progress for 2 s" in str(local.tasks(job)[0].cause))
    llm.gate.set()
    assert outcome(local, job) == calm(rows)
    assert [task.attempts for task in local.tasks(job, "zero_shot")] == [2, 1]


def test_a_loss_that_turns_nan_is_a_failure_and_never_a_model(local, tiny_base):
    base = shutil.copytree(tiny_base, local.folder / "base")
    tensors = load_file(base / "model.safetensors")
    save_file(
        {name: tensor * float("nan") for name, tensor in tensors.items()}, base / "model.safetensors", {"format": "pt"}
    )
    job = train(local, base, epochs=1)
    assert "NaN" in local.run("wait", job, status=1).stderr
    assert [(task.state, task.attempts) for task in local.tasks(job)] == [("failed", 1)]
    assert "no model 'default'" in local.run("models", "show", "default", status=2).stderr


def test_a_wrong_clock_neither_steals_a_task_nor_loses_one(cluster, llm):
    """Both clocks are wrong, and a third worker stands idle to take any task that looks abandoned."""
    for seconds, queues in ((-600, "llm,cpu"), (600, "llm"), (600, "llm")):
        skew = cluster.patched(f"import time\nreal = time.time\ntime.time = lambda: real() + {seconds}\n")
        cluster.start("worker", "--queues", queues, **skew)
        if seconds < 0:
            job = score(cluster, rows := dump(8, held=[0, 4]))
            llm.until_holding()
    until(lambda: len(held := cluster.tasks(job, state="running")) == 2 and min(task.seconds for task in held) > 12)
    llm.gate.set()
    assert outcome(cluster, job) == calm(rows)
    assert {task.attempts for task in cluster.tasks(job)} == {1}


def test_a_task_that_another_version_planned_fails_and_stores_no_result(cluster):
    older = cluster.patched("from pctl.shared.steps import VOTE\nvars(VOTE)['version'] -= 1\n")
    cluster.start("worker")
    job = score(cluster, dump(4), **older)
    assert "Submit the job again" in cluster.run("wait", job, status=1).stderr
    scores, votes = cluster.tasks(job)
    assert (scores.state, votes.state, cluster.store.get(f"results/{votes.key}")) == ("done", "failed", None)
