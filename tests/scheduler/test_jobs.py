import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.scheduler import gc, jobs, task_results
from pctl.scheduler.journal import Journal, Mark
from pctl.scheduler.registry import models
from pctl.shared import steps
from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.records.files import Stored
from pctl.shared.records.model import Member, Model
from pctl.shared.records.tasks import Task
from pctl.shared.spec import Spec
from pctl.shared.store import open_store
from tests.scheduler.graphs import SETTINGS, complete, submit


def model_of(files, **fields):
    member = Member(title="one", kind="encoder", files=files)
    return Model(name="m", members=(member,), labels=persuasion_labels(), threshold=0.25, reads="english", **fields)


class AnyParams(Spec):
    prompts: dict[str, int]


def test_a_key_covers_what_shapes_the_result_and_nothing_else():
    def key(step=steps.TRANSLATE, prompts=(("a", 1), ("b", 2)), content="x", title=""):
        params = AnyParams(prompts=dict(prompts))
        return Task.of(step, params, {"rows": Stored(owner="o", files={"f": content})}, title).key

    assert key() == key(title="other") == key(prompts=(("b", 2), ("a", 1)))
    others = replace(steps.TRANSLATE, name="other"), replace(steps.TRANSLATE, version=99)
    assert len({key(), *map(key, others), key(prompts=(("a", 2), ("b", 2))), key(content="y")}) == 5


@settings(max_examples=25)
@given(st.data())
def test_a_journal_that_follows_along_agrees_with_the_graph_and_with_a_fresh_one(data):
    needs = [data.draw(st.sets(st.integers(0, place - 1), max_size=2)) if place else () for place in range(8)]
    with tempfile.TemporaryDirectory() as folder:
        journal, done, failed = submit(open_store(folder), needs), set(), set()
        while ready := [place for place in range(8) if place not in done | failed and done.issuperset(needs[place])]:
            assert journal.ready() == Journal.open(journal.store, "job").ready() == ready
            assert journal.outcome() == (1, None)
            place, word = (
                data.draw(st.sampled_from(ready)),
                data.draw(st.sampled_from(["done", "done", "failed", "unfinished"])),
            )
            journal.mark(1, place, Mark(word, 1 if word == "unfinished" else 2))
            {"done": done, "failed": failed, "unfinished": set()}[word].add(place)
            journal.refresh()
        assert journal.outcome() == Journal.open(journal.store, "job").outcome() == (1, "failed" if failed else "done")


def test_a_later_job_reuses_what_an_earlier_one_finished(store):
    first = submit(store, [[], [0], [1]], "first")
    complete(first, 0)
    complete(first, 1)
    second = submit(store, [[], [0], [1], []], "second")
    assert second.marks == {0: Mark("reused", 1), 1: Mark("reused", 1)}
    assert second.ready() == [2, 3]


def test_a_result_is_reused_only_while_its_inputs_are_the_same(store):
    journal = submit(store, [[], [0]])
    complete(journal, 0)
    complete(journal, 1)
    for content, reusable in (("a", {0, 1}), ("different", {0})):
        jobs.repair(journal, SETTINGS, journal.round, [journal.job.tasks[0].key])
        assert journal.ready() == [0]
        complete(journal, 0, content)
        assert jobs.find_done(store, journal.job).keys() == reusable


def test_a_garbled_result_counts_as_none(store):
    complete(journal := submit(store, [[]]), 0)
    store.put(f"results/{journal.job.tasks[0].key}", b"{")
    again = submit(store, [[]], "again")
    assert again.ready() == [0]
    complete(again, 0)
    assert task_results.require(store, again.job.tasks[0].key).job == "again"


def test_a_damaged_member_voids_its_result_only_until_it_is_trained_again(store):
    complete(journal := submit(store, [[]]), 0)
    key = journal.job.tasks[0].key
    task_results.void_if_it_made(store, damaged := task_results.require(store, key).output)
    complete(submit(store, [[]], "again"), 0, "different")
    task_results.void_if_it_made(store, damaged)
    assert task_results.require(store, key).job == "again"


def test_an_unreadable_version_does_not_stop_the_next_from_being_published(store):
    store.put("models/m/000001", b"{")
    assert models.publish(store, model_of(Stored(owner="o", files={}), job="job")).version == 2


def test_gc_frees_a_job_that_an_interrupted_retry_left_marked_as_open(store):
    complete(submit(store, [[]]), 0)
    store.put("open/job.0002", b"")
    gc.collect(store, 0, gc.find_garbage(store, keep_days=0))
    assert store.list("open") == store.list("jobs") == []


def test_retry_takes_up_a_cancelled_job_where_it_was(store):
    complete(journal := submit(store, [[], [0]]), 0)
    jobs.cancel(journal)
    assert (jobs.stored_summary(store, "job").state, jobs.open_rounds(store), journal.ready()) == ("cancelled", {}, [])
    jobs.retry(Journal.open(store, "job"), SETTINGS)
    assert (journal.refresh().ready(), jobs.open_rounds(store)) == ([1], {"job": 2})


def test_a_repair_does_not_undo_a_cancel_that_it_raced_with(store):
    journal = submit(store, [[]])
    jobs.cancel(Journal.open(store, "job"))
    jobs.repair(journal, SETTINGS, journal.round, [])
    assert Journal.open(store, "job").ending.state == "cancelled"
    assert jobs.open_rounds(store) == {}


def test_racing_publishers_give_each_job_one_version(store):
    drafts = [model_of(Stored(owner="o", files={}), job=f"job-{racer % 3}") for racer in range(9)]
    with ThreadPoolExecutor(9) as pool:
        published = {(model.job, model.version) for model in pool.map(models.publish, [store] * 9, drafts)}
    assert sorted(version for _, version in published) == [1, 2, 3]


def test_a_removed_versions_number_is_not_used_again(store):
    draft = model_of(Stored(owner="o", files={}))
    models.publish(store, draft)
    models.remove(store, models.publish(store, draft).reference)
    assert models.find(store, "m").version == 1
    assert models.publish(store, draft).version == 3


def test_gc_keeps_what_models_unfinished_jobs_and_recent_jobs_refer_to(store):
    old = submit(store, [[], [], []], "old")
    for index in range(3):
        complete(old, index)
    shared, member, lone = (task.key for task in old.job.tasks)
    submit(store, [[], [0]], "unfinished")
    models.publish(store, model_of(task_results.require(store, member).output))
    assert gc.find_garbage(store, keep_days=7).sizes == {}
    gc.collect(store, 0, gc.find_garbage(store, keep_days=0))
    assert jobs.all_ids(store) == ["unfinished"]
    assert {entry.name for entry in store.list("results")} == {shared, member}
    assert (store.list(f"files/{lone}"), store.list("journals/old")) == ([], [])
    assert store.get(f"files/{member}/a") == b"a"


def test_gc_spares_what_was_taken_up_after_it_was_shown(store):
    complete(submit(store, [[]], "old"), 0)
    shown = gc.find_garbage(store, keep_days=0)
    new = submit(store, [[], [0]], "new")
    gc.collect(store, 0, shown)
    assert jobs.find_done(store, new.job).keys() == {0}
    assert jobs.all_ids(store) == ["new"]


def test_gc_keeps_what_an_unreadable_record_names_until_its_job_is_cancelled(store):
    complete(journal := submit(store, [[], [0]], "damaged"), 0)
    complete(submit(store, [[], [], []], "old"), 2)
    jobs.cancel(Journal.open(store, "old"))
    store.put("jobs/damaged", store.get("jobs/damaged")[:-9])
    store.put("models/m/000001", b"{")
    gc.collect(store, 0, gc.find_garbage(store, keep_days=0))
    assert jobs.all_ids(store) == ["damaged"]
    assert [entry.name for entry in store.list("results")] == [journal.job.tasks[0].key]
    jobs.abandon(store, "damaged")
    gc.collect(store, 0, gc.find_garbage(store, keep_days=0))
    assert store.list("jobs") == store.list("results") == store.list("journals") == []
