"""Label Studio, Prodigy and doccano.

Their `labels` column lists names and spans. Beside it, `is_labelled` is false for a task that was skipped, `disputed`
has the labels on which annotators are split, `asked` the one label of a yes-or-no task, and `offered` the choices.
"""

from collections import Counter
from typing import Any

from pctl.shared.errors import InputError
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.exports.export import Export
from pctl.shared.tables.formats.json_rows import Json

OWN_LABEL_KEYS = ("accept", "spans", "label", "annotations")
"""Read on their own, these would give the labels of rejected tasks too."""


def _studio_text(task: Json) -> Any:
    """The project chooses the key."""
    data = task["data"]
    if "text" in data:
        return data["text"]
    strings = [key for key, value in data.items() if isinstance(value, str)]
    targets = {result.get("to_name") for each in _annotations(task) for result in each.get("result") or ()}
    usual = [key for key in strings if "text" in Columns().roles([key])]
    for keys in (strings, usual, [key for key in strings if key in targets]):
        if len(keys) == 1:
            return data[keys[0]]
    if not strings:
        return None
    raise InputError(f"it is unclear which key has the text. Name it, as in --text-column data.{strings[0]}.")


def _annotations(task: Json) -> list[Json]:
    """Those that count: the ones marked as ground truth, if there are any."""
    listed = task.get("annotations") or task.get("completions") or ()
    done = [each for each in listed if not (each.get("was_cancelled") or each.get("skipped"))]
    return [each for each in done if each.get("ground_truth")] or done


def _marks(annotation: Json) -> list[Json]:
    marks = []
    for result in annotation.get("result") or ():
        value = result.get("value") or {}
        names = [*value.get("choices", ()), *(path[-1] for path in value.get("taxonomy", ()))]
        marks += [{"label": name} for name in names]
        marks += [
            {"label": name, "start": value.get("start"), "end": value.get("end")} for name in value.get("labels", ())
        ]
    return marks


def _shares(task: Json) -> dict[str, float]:
    """The share of the annotators who gave each label."""
    annotations = _annotations(task)
    votes = Counter(name for each in annotations for name in dict.fromkeys(mark["label"] for mark in _marks(each)))
    return {name: count / len(annotations) for name, count in votes.items()}


def _studio_labels(task: Json) -> list[Json]:
    shares = _shares(task)
    return [mark for each in _annotations(task) for mark in _marks(each) if shares[mark["label"]] > 0.5]


LABEL_STUDIO = Export(
    name="Label Studio export",
    recognises=lambda task: isinstance(task["data"], dict) and ("annotations" in task or "completions" in task),
    columns={
        "id": "id",
        "text": _studio_text,
        "labels": _studio_labels,
        "is_labelled": lambda task: bool(_annotations(task)),
        "disputed": lambda task: [name for name, share in _shares(task).items() if share == 0.5],
    },
)


def _is_prodigy(task: Json) -> bool:
    """A script may have dropped the hashes, and then the rejected tasks still must not count as labelled."""
    is_answered = task.get("answer") in ("accept", "reject", "ignore") and "labels" not in task
    has_hashes = "_input_hash" in task or "_task_hash" in task
    has_marks = "text" in task and not task.keys().isdisjoint(("label", "accept", "spans", "options"))
    return (has_hashes and "answer" in task) or (is_answered and has_marks)


def _options(task: Json) -> list[Json]:
    return task.get("options") or []


def _asked(task: Json) -> list[str] | None:
    is_yes_or_no = task.get("label") and "accept" not in task and "options" not in task and not task.get("spans")
    return [task["label"]] if is_yes_or_no else None


def _prodigy_labels(task: Json) -> list[Any]:
    if task.get("answer") != "accept":
        return []
    # An option's id may be a number, and then its text is the label.
    names = {option["id"]: option.get("text") for option in _options(task) if isinstance(option["id"], int)}
    spans = [span for span in task.get("spans") or () if span.get("answer", "accept") == "accept"]
    chosen = [names.get(choice) or choice for choice in task.get("accept") or ()]
    return _asked(task) or [*chosen, *({"label": task.get("label")} | span for span in spans)]


def _offered(task: Json) -> list[Any]:
    return [option.get("text") if isinstance(option["id"], int) else option["id"] for option in _options(task)]


PRODIGY = Export(
    name="Prodigy export",
    recognises=_is_prodigy,
    columns={
        "text": "text",
        "labels": _prodigy_labels,
        "is_labelled": lambda task: (
            task.get("answer") == "accept" or (task.get("answer") == "reject" and bool(_asked(task)))
        ),
        "asked": _asked,
        "offered": _offered,
    },
)


def _is_doccano(row: Json) -> bool:
    has_labels = any(isinstance(row.get(key), list) for key in ("label", "labels", "entities"))
    has_marks = "Comments" in row or ("relations" in row and "text" in row)
    return "id" in row and has_labels and (has_marks or (isinstance(row.get("data"), str) and "text" not in row))


def _doccano_labels(row: Json) -> list[Any]:
    values = filter(None, map(row.get, ("label", "labels", "cats", "entities")))
    return [item for value in values for item in ([value] if isinstance(value, str) else value)]


DOCCANO = Export(
    name="doccano export",
    recognises=_is_doccano,
    columns={
        "id": "id",
        "text": lambda row: row.get("text", row.get("data")),
        "labels": _doccano_labels,
    },
)
