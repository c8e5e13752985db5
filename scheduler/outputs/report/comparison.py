"""One training job against another, on the rows that both were evaluated on."""

from collections import Counter
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from pctl.scheduler.outputs.evaluated import EvaluatedRows
from pctl.scheduler.outputs.report.training import Trained, flat_settings
from pctl.scheduler.recipes import Recipe
from pctl.shared.labels.label_set import LabelSet, fold
from pctl.shared.stats.intervals import Bootstrap, Estimate


class Change(NamedTuple):
    before: str | None
    after: str | None


@dataclass(frozen=True, kw_only=True)
class Compared:
    changes: dict[str, Change]
    """The settings and the files that differ."""
    shared_rows: int = 0
    differences: dict[str, Estimate] | None = None
    """This job's scores less the baseline's."""
    obstacle: str | None = None
    """Why there are no differences."""


def compare(trained: Trained, baseline: Trained) -> Compared | None:
    if not trained.evaluation:
        return None
    changes = _changes(baseline, trained)
    if _lineages(trained.model.labels) != _lineages(baseline.model.labels):
        return Compared(changes=changes, obstacle="It has other labels than the baseline, so they cannot be compared.")
    for ours, theirs in product(_evaluated(trained), _evaluated(baseline)):
        places = _places(ours)
        if pairs := [(places[key], row) for key, row in _places(theirs).items() if key in places]:
            gold, texts = [theirs.gold[row] for _, row in pairs], [theirs.texts[row] for _, row in pairs]
            differences = Bootstrap(gold, texts, theirs.labels).difference(
                [ours.predicted[row] for row, _ in pairs], [theirs.predicted[row] for _, row in pairs]
            )
            return Compared(changes=changes, shared_rows=len(pairs), differences=differences)
    return Compared(changes=changes, obstacle="It shares no rows with the baseline, so they cannot be compared.")


def _evaluated(trained: Trained) -> list[EvaluatedRows]:
    return [each.evaluated for each in (trained.evaluation, trained.dev) if each]


def _places(evaluated: EvaluatedRows) -> dict[tuple[str, frozenset[str], int], int]:
    """Rows by their text, gold labels and number of repeat. Ids would not do: each file may count from 1."""
    seen, places = Counter[tuple[str, frozenset[str]]](), {}
    for row, key in enumerate(zip(map(fold, evaluated.texts), evaluated.gold, strict=True)):
        seen[key] += 1
        places[*key, seen[key]] = row
    return places


def _lineages(labels: LabelSet) -> dict[str, set[str]]:
    return {name: labels.with_ancestors([name]) for name in labels.labels}


def _changes(before: Trained, after: Trained) -> dict[str, Change]:
    used = [key for each in (before, after) for key in each.settings if key not in each.unused]
    defaults = flat_settings(Recipe().model_dump(mode="json"))  # An older job lacks the settings that came later.
    settings = [each.settings if each.model.teacher else defaults | each.settings for each in (before, after)]
    changes = {key: Change(*(each.get(key) for each in settings)) for key in used}
    for role in dict.fromkeys(file.role for each in (before, after) for file in each.model.data):
        old, new = ([file for file in each.model.data if file.role == role] for each in (before, after))
        if [file.digest for file in old] != [file.digest for file in new]:
            alike = [file.name for file in old] == [file.name for file in new]
            names = (
                [f"{file.name} ({file.digest[:8]})" if alike else file.name for file in files] for files in (old, new)
            )
            changes[f"--{role}"] = Change(*(", ".join(each) or None for each in names))
    return {key: change for key, change in changes.items() if change.before != change.after}
