"""Score the vote, and each member alone, against the dev rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from pctl.shared import metrics
from pctl.shared.labels import LabelSet
from pctl.shared.tables.ballots import probabilities
from pctl.worker.work import Report, Work


def run(work: Work) -> Report:
    labels = LabelSet.model_validate(work.params["labels"])
    gold = [set(names) for names in pq.read_table(work.inputs["gold"])["labels"].to_pylist()]
    turned_away = np.isnan(probabilities(pq.read_table(work.inputs["votes"]), labels.names))

    def scores(path: Path) -> dict[str, Any]:
        ballot = np.where(turned_away, np.nan, probabilities(pq.read_table(path), labels.names))
        return metrics.score(
            metrics.label_sets(ballot, labels.names, work.params["threshold"]), gold, labels
        ).model_dump()

    return {
        "rows": len(gold),
        "vote": scores(work.inputs["votes"]),
        "members": list(map(scores, work.numbered("scores"))),
    }
