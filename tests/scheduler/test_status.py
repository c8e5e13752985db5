from dataclasses import replace

import pytest
from rich.text import Text

from pctl.cli.views import jobs_view
from pctl.scheduler import attempts
from pctl.scheduler.attempts import Beat
from pctl.scheduler.journal import Journal, Mark
from pctl.scheduler.status import job_status
from pctl.shared.store import open_store
from tests.scheduler.graphs import SETTINGS, submit

PATIENT = replace(SETTINGS, silence=600)


def test_the_time_left_falls_steadily_though_a_first_stage_is_far_longer_than_the_members(tmp_path):
    store, costs = open_store(str(tmp_path)), [600, 100, 100, 100]
    job = submit(store, [[], [0], [0], [0]]).job
    tasks = tuple(task.model_copy(update={"cost": cost}) for task, cost in zip(job.tasks, costs, strict=True))
    journal = Journal(store, job.model_copy(update={"tasks": tasks})).refresh()

    def left_while(index, **beat):
        attempts.beat(store, tasks[index].key, 1, Beat(worker="worker", **beat))
        return job_status(journal.refresh(), PATIENT).seconds_left

    assert left_while(0, phase="tokenising", seconds=10) is None
    assert left_while(0, done=100, total=600, rate=1, seconds=100) == pytest.approx(800)
    journal.mark(1, 0, Mark("done", 1, 600))
    assert left_while(1, phase="loading the model", seconds=10) == pytest.approx(290)
    assert left_while(1, done=50, total=100, rate=1, seconds=50) == pytest.approx(250)


def test_jobs_that_wait_for_the_same_thing_share_a_line(tmp_path):
    store = open_store(str(tmp_path))
    statuses = [job_status(submit(store, [[]], f"job-{number}"), PATIENT) for number in range(3)]
    lines = [str(part) for part in jobs_view(statuses) if isinstance(part, Text)]
    assert lines == ["3 jobs: Waiting for the local worker to start."]
