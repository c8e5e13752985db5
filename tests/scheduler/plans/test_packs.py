"""Which pictures a job would read. No worker runs, so an earlier job stays unfinished until it is cancelled."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.scheduler import jobs
from pctl.scheduler.outputs.tables import read_table
from pctl.scheduler.plans import packs
from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.plans.pictures import plan_ocr
from pctl.shared import steps
from pctl.shared.settings import Settings
from pctl.shared.store import open_store
from pctl.shared.tables.columns import Columns


def submit(folder, numbers, shard_rows=4):
    store, environment = open_store(str(folder / "store")), Settings.from_environment(os.environ)
    with TemporaryDirectory() as scratch, TemporaryDirectory() as dump:
        for place, number in enumerate(numbers):
            Path(dump, f"{place:03}.png").write_bytes(b"\x89PNG%d" % number)
        job = plan_ocr(Graph(store, environment, Path(scratch), dry_run=False), [dump], Columns(), shard_rows)
    return jobs.submit(store, environment, job)


def packed(journal):
    """The numbers in each pack, by its task's key."""
    tables = {task.key: read_table(journal.store, task.inputs["pictures"]) for task in journal.job.tasks_of(steps.OCR)}
    return {key: [int(content[4:]) for content in table["content"].to_pylist()] for key, table in tables.items()}


@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(0, 15), min_size=1, max_size=12), min_size=1, max_size=3), st.integers(1, 6))
def test_each_picture_is_in_one_pack_that_its_shard_is_given(dumps, shard_rows):
    every = {}
    with TemporaryDirectory() as folder:
        for numbers in dumps:
            every |= packed(journal := submit(Path(folder), numbers, shard_rows))
            tasks = {task.key: task for task in journal.job.tasks}
            for at, shard in enumerate(journal.job.texts):
                given_to_it = {number for key in tasks[shard.rows.task].needs for number in every[key]}
                assert set(numbers[at * shard_rows :][:shard_rows]) <= given_to_it
        assert {task.key for task in submit(Path(folder), dumps[-1], shard_rows).job.tasks} == tasks.keys()
    assert sorted(number for pack in every.values() for number in pack) == sorted(set().union(*dumps))


@pytest.mark.parametrize(("limit", "value"), [("PACK_PICTURES", 2), ("PACK_BYTES", 10)])
def test_a_pack_is_bounded(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(packs, limit, value)
    assert list(packed(submit(tmp_path, range(5), 100)).values()) == [[0, 1], [2, 3], [4]]


def test_a_cancelled_job_s_pack_is_not_read_for_one_of_its_pictures(tmp_path):
    jobs.cancel(submit(tmp_path, [1, 2, 3]))
    assert list(packed(submit(tmp_path, [2])).values()) == [[2]]


def test_a_garbled_index_costs_only_packing_again(tmp_path):
    store = submit(tmp_path, [1, 2]).store
    [entry] = store.list("packs")
    store.put(f"packs/{entry.name}", b"{")
    assert list(packed(submit(tmp_path, [2])).values()) == [[2]]
