"""The official measure of SemEval-2021 Task 6, subtask 2."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from pctl.shared.spans.words import Span


class SpanScores(NamedTuple):
    span_f1: float
    span_precision: float
    span_recall: float


def span_scores(predicted: Sequence[Sequence[Span]], gold: Sequence[Sequence[Span]]) -> SpanScores:
    """Each span is credited with the share of its characters that the other side has under the same label."""
    precise = recalled = 0.0
    predicted, gold = list(map(_merged, predicted)), list(map(_merged, gold))
    for ours, theirs in zip(predicted, gold, strict=True):
        for span, true in product(ours, theirs):
            if span.label == true.label and (shared := min(span.end, true.end) - max(span.start, true.start)) > 0:
                precise += shared / (span.end - span.start)
                recalled += shared / (true.end - true.start)
    precision, recall = precise / (sum(map(len, predicted)) or 1), recalled / (sum(map(len, gold)) or 1)
    return SpanScores(2 * precision * recall / (precision + recall or 1), precision, recall)


def _merged(spans: Sequence[Span]) -> list[Span]:
    """Overlapping spans of one label count as one."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and merged[-1].label == span.label and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
        else:
            merged.append(span)
    return merged
