"""What a finished job read from its pictures, and the pictures themselves."""

from collections.abc import Collection, Iterator
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from pctl.scheduler.outputs.tables import read_table
from pctl.shared import steps
from pctl.shared.records.files import Stored
from pctl.shared.records.job import Job
from pctl.shared.records.schemas import OCR_TEXT, PICTURE, ROWS_FILE
from pctl.shared.records.tasks import Output
from pctl.shared.store import Store


def read_texts(store: Store, job: Job) -> dict[str, str | None]:
    """By each picture's hash. The text of a damaged one is None."""
    tables = (read_table(store, shard.rows) for shard in job.texts)
    return {row[PICTURE]: row[OCR_TEXT] for table in tables for row in table.select([PICTURE, OCR_TEXT]).to_pylist()}


def read_pictures(store: Store, job: Job, wanted: Collection[str]) -> Iterator[tuple[str, bytes]]:
    """The hash and the content of each of those pictures. Only the packs that hold one are downloaded."""
    left = set(wanted)

    def among_left(table: pa.Table) -> pa.Table:
        return table.filter(pc.is_in(table[PICTURE], pa.array(left, pa.string())))

    for task in job.tasks_of(steps.OCR):
        if left and among_left(read_table(store, Output(task=task.key, name=ROWS_FILE))):
            for row in among_left(read_table(store, cast(Stored, task.inputs["pictures"]))).to_pylist():
                left.remove(row[PICTURE])
                yield row[PICTURE], row["content"]
