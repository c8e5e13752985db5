"""What is known of a model's accuracy, as the terminal, the report and the model card say it."""

from typing import NamedTuple

from pctl.shared.params.evaluation import EvaluationReport
from pctl.shared.records.model import Model
from pctl.shared.stats import metrics

_CLEAR_GAIN = 0.02
"""In micro F1. Less than this is within the noise of a few hundred rows."""


class ScoreLine(NamedTuple):
    title: str
    hierarchical_f1: float
    micro_f1: float
    macro_f1: float


def score_tables(model: Model) -> dict[str, list[ScoreLine]]:
    """By what was evaluated, out of fold first: a line for each member, and last for the vote."""
    tables = {}
    if report := model.cross_validation:
        tables[f"{report.rows:,} rows, out of {report.folds} folds"] = _lines(model, report, "")
    if report := model.evaluation:
        tables[f"{report.rows:,} dev rows"] = _lines(model, report, " (leaky)" * model.leaky)
    return tables


def _beside_teacher(model: Model) -> list[str]:
    """Sentences on how a student compares, if it is one."""
    if not (report := model.distillation):
        return []
    held_out, dev = report.held_out, report.dev
    sentences = [
        f"Distilled from {model.teacher}. On {held_out.rows:,} held-out rows it gave the vote's labels to "
        f"{held_out.same_labels:.1%}, with a micro F1 of {held_out.micro_f1_against_vote:.3f} against them."
    ]
    if dev:
        sentences.append(
            f"On the dev rows it gave the vote's labels to {dev.same_labels:.1%}, and its micro F1 is "
            f"{dev.student_micro_f1:.3f}, against the vote's {dev.teacher_micro_f1:.3f}."
        )
    if report.speed_up:
        sentences.append(f"It scored the held-out rows {report.speed_up:.1f} times as fast as the vote.")
    return sentences


def _lines(model: Model, report: EvaluationReport, mark: str) -> list[ScoreLine]:
    titles = [*(member.title for member in model.members), "student" if model.teacher else "vote"]
    return [
        ScoreLine(title + mark, scores.hierarchical_f1, scores.micro_f1, scores.macro_f1)
        for title, scores in zip(titles, [*report.members, report.vote], strict=True)
    ]


def remarks(model: Model) -> list[str]:
    """Sentences that go with its scores."""
    return _beside_teacher(model) + _false_alarms(model) + warnings(model)


def warnings(model: Model) -> list[str]:
    """That the model has learnt next to nothing, if so."""
    cure = "Give it more rows or more epochs before you rely on it."
    if not (report := model.cross_validation or model.evaluation):
        return [
            f"This model fits even its training rows no better than the commonest labels do. {cure}"
        ] * model.underfits
    count, baseline = metrics.commonest_labels([label.support for label in report.vote.per_label.values()], report.rows)
    if report.vote.micro_f1 >= baseline + _CLEAR_GAIN:
        return []
    labels = "label" if count == 1 else f"{count} labels"
    return [
        f"This model does no better than giving every row the commonest {labels}: its micro F1 is "
        f"{report.vote.micro_f1:.3f}, against {baseline:.3f}. {cure}"
    ]


def _false_alarms(model: Model) -> list[str]:
    reports = {"out-of-fold": model.cross_validation, "dev": model.evaluation}
    return [
        f"False alarms: {report.false_alarms:,} of the {report.unlabelled_rows:,} {rows} rows without a gold label got "
        f"one ({report.false_alarms / report.unlabelled_rows:.0%})."
        for rows, report in reports.items()
        if report and report.unlabelled_rows
    ]
