import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pctl.scheduler import attempts
from pctl.scheduler.attempts import Beat, End, Exhausted, ForAnother, Policy
from pctl.scheduler.locks import holding
from tests.scheduler.graphs import SETTINGS
from tests.system import until

PATIENT = replace(SETTINGS, silence=600)


def claim(store, retry_budget="first", settings=PATIENT, worker="worker", peers=(), cluster=True):
    policy = Policy(retry_budget=retry_budget, peers=lambda: {worker, *peers}, waits_for_workers=cluster)
    return attempts.claim(store, settings, "key", worker, policy)


def test_a_worker_that_failed_at_a_task_leaves_it_to_one_that_has_not(store):
    attempts.end(store, "key", claim(store, worker="sick", peers=["well"]), End(outcome="failed"))
    assert isinstance(claim(store, worker="sick", peers=["well"]), ForAnother)
    attempts.end(store, "key", claim(store, worker="well", peers=["sick"]), End(outcome="failed"))
    assert claim(store, worker="sick", peers=["well"]) == 3


def test_declining_costs_no_attempt_and_fails_the_task_only_where_no_other_worker_can_come(store):
    small = [f"small-{number}" for number in range(4)]
    for worker in small:
        number = claim(store, worker=worker, peers=small, cluster=False)
        attempts.end(store, "key", number, End(outcome="declined", cause="Too small."))
    assert claim(store, worker="small-0", peers=small) is None
    assert claim(store, worker="small-0", peers=small, cluster=False) == Exhausted(4, "Too small.")
    assert isinstance(claim(store, worker="small-0", peers=["large"], cluster=False), ForAnother)
    assert claim(store, worker="large", peers=small) == 5


def test_one_of_many_workers_gets_a_task(store):
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(claim, [store] * 8), key=bool) == [None] * 7 + [1]


def test_three_failures_exhaust_one_retry_budget_and_no_other(store):
    for number in (1, 2, 3):
        assert claim(store) == number
        attempts.end(store, "key", number, End(outcome="failed", cause=f"cause {number}"))
    assert claim(store) == Exhausted(3, "cause 3")
    assert claim(store, "after a retry") == 4


def test_a_failure_that_a_retry_cannot_help_is_final(store):
    attempts.end(store, "key", claim(store), End(outcome="failed", cause="NaN", retryable=False))
    assert claim(store) == Exhausted(1, "NaN")


def test_clean_shutdowns_cost_no_attempt(store):
    for _ in range(4):
        attempts.end(store, "key", claim(store), End(outcome="released"))
    assert claim(store) == 5


def test_a_silent_attempt_is_taken_over_and_counted(store):
    attempts.beat(store, "key", claim(store), Beat(worker="worker"))
    assert attempts.running(store, PATIENT) == {"key": 1}
    assert until(lambda: claim(store, settings=SETTINGS)) == 2
    assert "fell silent" in attempts.ending(store, "key", 1).cause
    assert attempts.running(store, PATIENT) == {}


def test_gc_waits_for_every_submit_and_submits_do_not_wait_for_each_other(store):
    order, brisk = [], replace(SETTINGS, silence=8)

    def collect():
        with holding(store, brisk, "gc"):
            order.append("gc")

    with holding(store, brisk, "submit"), holding(store, brisk, "submit"):
        (collector := threading.Thread(target=collect)).start()
        collector.join(1)
        order.append("submit")
    collector.join()
    assert order == ["submit", "gc"]
    assert store.list("locks") == []
