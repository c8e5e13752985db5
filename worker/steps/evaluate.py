"""Score the vote, and each member alone, against the dev rows or the rows of all the folds."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from pctl.shared.stats import metrics
from pctl.shared.stats.tuning import Evaluator
from pctl.shared.tables.probabilities import probabilities
from pctl.worker.work import Report, Work


def run(work: Work) -> Report:
    tuned = json.loads(work.inputs["tuned"].read_bytes()) if "tuned" in work.inputs else {}
    evaluator = Evaluator.of(work.params, pq.read_table(work.inputs["gold"]), tuned)
    labels = evaluator.rule.labels
    turned_away = np.isnan(probabilities(pq.read_table(work.inputs["votes"]), labels.names))

    def scores(path: Path) -> dict[str, Any]:
        of_member = np.where(turned_away, np.nan, probabilities(pq.read_table(path), labels.names))
        return metrics.score(evaluator.decide(of_member), evaluator.gold, labels).model_dump()

    return {
        "rows": len(evaluator.gold),
        **({"folds": work.params["folds"]} if "folds" in work.params else {}),
        "vote": scores(work.inputs["votes"]),
        "members": list(map(scores, work.numbered("scores"))),
    }
