"""Score the vote, and each member alone, against the dev rows or the rows of all the folds."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from pctl.shared.params.evaluation import EvaluateParams, EvaluationReport, Scores, TuneReport
from pctl.shared.records.probabilities import probabilities
from pctl.shared.stats import metrics
from pctl.shared.stats.tuning import Evaluator
from pctl.worker.work import Work


def run(work: Work[EvaluateParams]) -> EvaluationReport:
    tuned = TuneReport.model_validate_json(work.inputs["tuned"].read_bytes()) if "tuned" in work.inputs else None
    evaluator = Evaluator.of(work.params, pq.read_table(work.inputs["gold"]), tuned)
    labels = evaluator.rule.labels
    unscored = np.isnan(probabilities(pq.read_table(work.inputs["votes"]), labels.names))

    def scores(path: Path) -> Scores:
        of_member = np.where(unscored, np.nan, probabilities(pq.read_table(path), labels.names))
        return metrics.score(evaluator.decide(of_member), evaluator.gold, labels)

    given = evaluator.decide(probabilities(pq.read_table(work.inputs["votes"]), labels.names))
    alarms = [bool(names) for names, gold in zip(given, evaluator.gold, strict=True) if not gold]
    return EvaluationReport(
        rows=len(evaluator.gold),
        folds=work.params.folds,
        vote=scores(work.inputs["votes"]),
        members=list(map(scores, work.numbered("scores"))),
        unlabelled_rows=len(alarms),
        false_alarms=sum(alarms),
    )
