"""Find a model's thresholds, on votes for rows that the voters did not learn from."""

import json

import pyarrow.parquet as pq

from pctl.shared.stats.tuning import Evaluator, tuned
from pctl.shared.tables.probabilities import probabilities
from pctl.shared.tables.schemas import THRESHOLDS_FILE
from pctl.worker.work import Report, Work


def run(work: Work) -> Report:
    evaluator = Evaluator.of(work.params, pq.read_table(work.inputs["gold"]), {})
    votes = probabilities(pq.read_table(work.inputs["votes"]), evaluator.rule.labels.names)
    found = tuned(evaluator.rule, evaluator.tuning, votes, evaluator.gold).model_dump(
        include={"threshold", "thresholds"}
    )
    (work.out / THRESHOLDS_FILE).write_text(json.dumps(found), encoding="utf-8")
    return found
