"""Put the folds' votes, and each member's scores, back in the order of the training rows."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pctl.shared.params.common import RowsReport
from pctl.shared.params.evaluation import JoinFoldsParams
from pctl.worker.work import Work


def run(work: Work[JoinFoldsParams]) -> RowsReport:
    folds = pq.read_table(work.inputs["rows"], columns=["fold"])["fold"].to_numpy()
    places = np.argsort(np.argsort(folds, kind="stable"))
    for file in work.params.files:
        pq.write_table(pa.concat_tables(map(pq.read_table, work.numbered(file))).take(places), work.out / file)
    return RowsReport(rows=len(folds))
