"""Join training rows into one table, less those that a model will be evaluated on."""

import pyarrow as pa
import pyarrow.parquet as pq

from pctl.shared.datasets.held_out import without
from pctl.shared.params.common import NoParams, RowsReport
from pctl.shared.records.schemas import ROWS_FILE
from pctl.worker.work import Work


def run(work: Work[NoParams]) -> RowsReport:
    rows = pa.concat_tables(pq.read_table(path) for path in work.numbered("rows"))
    kept = without(rows, pq.read_table(work.inputs["held_out"])) if "held_out" in work.inputs else rows
    pq.write_table(kept, work.out / ROWS_FILE)
    held = rows.num_rows - kept.num_rows
    return RowsReport(rows=kept.num_rows, counts={"rows_held_out": held} if held else {})
