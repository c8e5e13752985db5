"""Read the text in a pack of pictures."""

import os

import pyarrow as pa
import pyarrow.parquet as pq

from pctl.shared import machine
from pctl.shared.params.common import NoParams, RowsReport
from pctl.shared.records.schemas import PICTURE, READINGS, ROWS_FILE
from pctl.worker import warm
from pctl.worker.ocr.reader import Reader
from pctl.worker.work import Work


def run(work: Work[NoParams]) -> RowsReport:
    models = work.inputs.get("models")
    threads = int(os.environ.get("OMP_NUM_THREADS") or machine.cores())  # The slot's share of the machine.
    reader = warm.reuse((Reader, models), lambda: Reader(models, threads))
    with pq.ParquetFile(work.inputs["pictures"]) as file:
        pack = file.read(use_threads=False)
    texts = []
    readings = reader.read_all(content.as_py() for content in pack["content"])
    for picture, reading in zip(pack[PICTURE].to_pylist(), readings, strict=True):
        if reading.problem:
            print(f"The picture whose SHA-256 is {picture} is damaged. {reading.problem}")
        texts.append(reading.ocr_text)
        work.progress(len(texts), pack.num_rows)
    pq.write_table(pa.table([pack[PICTURE], texts], schema=READINGS), work.out / ROWS_FILE)
    return RowsReport(rows=len(texts))
