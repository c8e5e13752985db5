"""Score the vote, and each member alone, against the dev rows or the rows of all the folds."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from pctl.shared import metrics
from pctl.shared.tables.ballots import probabilities
from pctl.shared.tuning import Judge
from pctl.worker.work import Report, Work


def run(work: Work) -> Report:
    tuned = json.loads(work.inputs["tuned"].read_bytes()) if "tuned" in work.inputs else {}
    judge = Judge.of(work.params, pq.read_table(work.inputs["gold"]), tuned)
    labels = judge.rule.labels
    turned_away = np.isnan(probabilities(pq.read_table(work.inputs["votes"]), labels.names))

    def scores(path: Path) -> dict[str, Any]:
        ballot = np.where(turned_away, np.nan, probabilities(pq.read_table(path), labels.names))
        return metrics.score(judge.decide(ballot), judge.gold, labels).model_dump()

    return {
        "rows": len(judge.gold),
        **({"folds": work.params["folds"]} if "folds" in work.params else {}),
        "vote": scores(work.inputs["votes"]),
        "members": list(map(scores, work.numbered("scores"))),
    }
