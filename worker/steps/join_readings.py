"""Give each row of a shard the text that was read from its picture, after its caption."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pctl.shared.params.common import NoParams
from pctl.shared.params.pictures import JoinReadingsReport
from pctl.shared.pictures import joined_row
from pctl.shared.records.schemas import OCR_TEXT, PICTURE, PICTURE_SHARD, ROWS_FILE, UNREADABLE
from pctl.worker.work import Work


def run(work: Work[NoParams]) -> JoinReadingsReport:
    shard = pq.read_table(work.inputs["rows"])
    read: dict[str | None, str | None] = {None: "", UNREADABLE: None}
    for path in work.numbered("readings"):
        readings = pq.read_table(path)
        readings = readings.filter(pc.is_in(readings[PICTURE], shard[PICTURE]))
        read.update(zip(readings[PICTURE].to_pylist(), readings[OCR_TEXT].to_pylist(), strict=True))
    rows = shard.to_pylist()
    for row in rows:
        row[OCR_TEXT] = read[row[PICTURE]]
        row["text"], row["status"] = joined_row(row["text"], row["status"], row[OCR_TEXT])
    pq.write_table(pa.Table.from_pylist(rows, PICTURE_SHARD), work.out / ROWS_FILE, use_dictionary=["status"])
    return JoinReadingsReport(statuses=Counter(row["status"] for row in rows))
