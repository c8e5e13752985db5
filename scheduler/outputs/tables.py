"""What a finished job gives back, read from the store and checked against its hashes."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pctl.scheduler import task_results
from pctl.shared.records.files import Stored
from pctl.shared.records.job import Job, Predictions
from pctl.shared.records.tasks import Output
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
    with TemporaryDirectory() as folder, pq.ParquetFile(transfer.load(store, stored, Path(folder))) as file:
        return file.read()


def read_shards(store: Store, predictions: Predictions) -> Iterator[tuple[pa.Table, pa.Table | None]]:
    """Each shard's votes and kept columns, in input order."""
    for shard in predictions.shards:
        yield read_table(store, shard.votes), shard.kept and read_table(store, shard.kept)


def job_counts(store: Store, job: Job) -> JobCounts:
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(partial(task_results.require, store), keys := [task.key for task in job.tasks])
        reports: dict[str, dict[str, Any]] = {key: result.report for key, result in zip(keys, found, strict=True)}
    total = JobCounts()
    for task in job.tasks:
        if counts := reports[task.key].get("counts"):
            # Each gathering is of much the same rows, so their counts do not add up.
            total.counts.setdefault(task.title if task.step == "gather" else task.step, Counter()).update(counts)
        if task.step == "score":
            total.precisions.add(reports[task.key]["precision"])
    for shard in job.predictions.shards if job.predictions else ():
        total.statuses.update(reports[shard.votes.task]["statuses"])
        total.labels.update(reports[shard.votes.task]["labels"])
    return total
