"""Turn a shard and its votes into training rows."""

import pyarrow.parquet as pq

from pctl.shared.labels.thresholds import label_sets
from pctl.shared.params.common import Report
from pctl.shared.params.scoring import LabelParams
from pctl.shared.records.probabilities import probabilities
from pctl.shared.records.schemas import OK, PSEUDO_LABELS
from pctl.worker.augment.new_rows import write_new_rows
from pctl.worker.work import Work


def run(work: Work[LabelParams]) -> Report:
    labels = work.params.labels
    shard, votes = pq.read_table(work.inputs["rows"]), pq.read_table(work.inputs["votes"])
    given = label_sets(probabilities(votes, labels), labels, work.params.threshold)
    made = [
        ({**row, "labels": sorted(names, key=labels.index), "unknown": []}, row["text"])
        for row, names, status in zip(shard.to_pylist(), given, votes["status"].to_pylist(), strict=True)
        if status == OK
    ]
    written = write_new_rows(work.out, PSEUDO_LABELS, made)
    return Report(counts={"pseudo_labelled_rows": written, "rows_not_pseudo_labelled": shard.num_rows - written})
