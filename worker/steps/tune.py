"""Find a model's thresholds, on votes for rows that the voters did not learn from."""

import json

import pyarrow.parquet as pq

from pctl.shared.params.evaluation import TuneParams, TuneReport
from pctl.shared.records.probabilities import probabilities
from pctl.shared.records.schemas import THRESHOLDS_FILE
from pctl.shared.stats.tuning import tuned
from pctl.worker.work import Work


def run(work: Work[TuneParams]) -> TuneReport:
    rule, gold = work.params, pq.read_table(work.inputs["gold"])["labels"].to_pylist()
    votes = probabilities(pq.read_table(work.inputs["votes"]), rule.labels.names)
    found = tuned(rule, rule.tuning, votes, list(map(frozenset, gold)))
    report = TuneReport(threshold=found.threshold, thresholds=found.thresholds)
    (work.out / THRESHOLDS_FILE).write_text(json.dumps(report.model_dump()), encoding="utf-8")
    return report
