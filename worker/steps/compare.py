"""How near a student comes to its teacher, on rows that it did not learn from."""

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.thresholds import label_sets
from pctl.shared.params.distill import Agreement, CompareReport, DevAgreement
from pctl.shared.records.probabilities import probabilities
from pctl.shared.stats import metrics
from pctl.worker.work import Work


def run(work: Work[DecisionRule]) -> CompareReport:
    held_out = _agreement(work.params, *_votes(work, "held_out"))
    if "gold" not in work.inputs:
        return CompareReport(held_out=held_out)
    rule, votes = work.params, _votes(work, "dev")
    gold = list(map(set, pq.read_table(work.inputs["gold"])["labels"].to_pylist()))
    teacher, student = (
        metrics.score(label_sets(each, rule.labels.names, rule.label_thresholds), gold, rule.labels) for each in votes
    )
    dev = DevAgreement(
        **_agreement(rule, *votes).model_dump(), teacher_micro_f1=teacher.micro_f1, student_micro_f1=student.micro_f1
    )
    return CompareReport(held_out=held_out, dev=dev)


def _votes(work: Work[DecisionRule], rows: str) -> list[NDArray[np.float32]]:
    tables = (pq.read_table(work.inputs[f"{who}.{rows}"]) for who in ("teacher", "student"))
    return [probabilities(table, work.params.labels.names) for table in tables]


def _agreement(rule: DecisionRule, *votes: NDArray[np.float32]) -> Agreement:
    # A row that the teacher did not score says nothing of agreement.
    scored = ~np.isnan(votes).any(axis=(0, 2))
    teacher, student = (
        list(map(set, Hierarchy(rule.labels).names(each[scored], rule.node_thresholds))) for each in votes
    )
    same = sum(ours == theirs for ours, theirs in zip(student, teacher, strict=True))
    return Agreement(
        rows=len(teacher),
        same_labels=same / max(1, len(teacher)),
        micro_f1_against_vote=metrics.score(student, teacher, rule.labels).micro_f1,
    )
