"""How near a student comes to its teacher, on rows that it did not learn from."""

import numpy as np
import pyarrow.parquet as pq

from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.stats import metrics
from pctl.shared.tables.probabilities import probabilities
from pctl.worker.work import Report, Work


def run(work: Work) -> Report:
    rule = DecisionRule.model_validate(work.params)
    return {role: _compared(work, rule, role) for role in ("held_out", "dev") if f"student.{role}" in work.inputs}


def _compared(work: Work, rule: DecisionRule, role: str) -> Report:
    names, whos = rule.labels.names, ("teacher", "student")
    scores = np.stack([probabilities(pq.read_table(work.inputs[f"{who}.{role}"]), names) for who in whos])
    # A row that the teacher turned away says nothing of agreement.
    scored = ~np.isnan(scores).any(axis=(0, 2))
    teacher, student = (
        list(map(set, Hierarchy(rule.labels).names(each[scored], rule.node_thresholds))) for each in scores
    )
    report: Report = {
        "rows": len(teacher),
        "same_labels": sum(ours == theirs for ours, theirs in zip(student, teacher, strict=True))
        / max(1, len(teacher)),
        "micro_f1_against_vote": metrics.score(student, teacher, rule.labels).micro_f1,
    }
    if role == "dev":
        gold = list(map(set, pq.read_table(work.inputs["gold"])["labels"].to_pylist()))
        for who, each in zip(whos, scores, strict=True):
            given = metrics.label_sets(each, names, rule.label_thresholds)
            report[f"{who}_micro_f1"] = metrics.score(given, gold, rule.labels).micro_f1
    return report
