"""What a finished job gives back, read from the store and checked against its hashes."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import cast

import pyarrow as pa
import pyarrow.parquet as pq

from pctl.scheduler import task_results
from pctl.shared import steps
from pctl.shared.params.common import Report
from pctl.shared.params.pictures import JoinReadingsReport
from pctl.shared.params.scoring import ScoreReport, VoteReport
from pctl.shared.records.files import Stored
from pctl.shared.records.job import Job, Predictions
from pctl.shared.records.tasks import Output, Task
from pctl.shared.store import Store, transfer


@dataclass
class JobCounts:
    statuses: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """What the tasks counted, by step."""
    precisions: set[str] = field(default_factory=set)


def read_table(store: Store, source: Output | Stored) -> pa.Table:
    stored = task_results.resolve(store, source)
    with transfer.temporary_folder() as folder, pq.ParquetFile(transfer.load(store, stored, folder)) as file:
        return file.read()


def read_shards(store: Store, predictions: Predictions) -> Iterator[tuple[pa.Table, pa.Table | None]]:
    """Each shard's votes, with any spans as a column more, and its kept columns, in input order."""
    for shard in predictions.shards:
        votes = read_table(store, shard.votes)
        if shard.spans:
            votes = votes.append_column("spans", read_table(store, shard.spans)["spans"])
        yield votes, shard.kept and read_table(store, shard.kept)


def job_counts(store: Store, job: Job) -> JobCounts:
    def read(task: Task) -> Report:
        if task.queue == "llm" and not task_results.find(store, task.key):
            return Report()  # Another job is asking about its failed rows again.
        report: Report = task_results.report(store, steps.STEPS[task.step], task.key)
        return report

    with ThreadPoolExecutor(8) as pool:
        reports = dict(zip((task.key for task in job.tasks), pool.map(read, job.tasks), strict=True))
    total = JobCounts()
    for task in job.tasks:
        if (report := reports[task.key]).counts:
            # Each gathering is of much the same rows, so their counts do not add up.
            total.counts.setdefault(task.title if task.step == steps.GATHER.name else task.step, Counter()).update(
                report.counts
            )
        if isinstance(report, ScoreReport):
            total.precisions.add(report.precision)
    for shard in job.predictions.shards if job.predictions else ():
        vote = cast(VoteReport, reports[shard.votes.task])
        total.statuses.update(vote.statuses)
        total.labels.update(vote.labels)
    for part in job.texts:
        total.statuses.update(cast(JoinReadingsReport, reports[cast(Output, part.rows).task]).statuses)
    return total
