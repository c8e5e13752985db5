"""The labels of a row: a list, a delimited cell, or one column for each label."""

import json
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import fold
from pctl.shared.tables.cells import as_string
from pctl.shared.tables.columns import Columns, name_key
from pctl.shared.tables.exports.labelling_tools import OWN_LABEL_KEYS
from pctl.shared.tables.formats.source import ABSENT, Source

_DELIMITER = re.compile(r"([,;|\n\t])")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|("(?:[^"\\]|\\.)*")""")
_NO_LABELS = {"", "none", "nan", "null", "n/a", "-", "set()"}
_MARKS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "n", ""), False
)


class Vocabulary:
    """The names that a file may use."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {_spelling(name): name for name in names}
        self._most_pieces = max(len(_DELIMITER.split(name)) for name in self._names)

    def find(self, written: str) -> str | None:
        return self._names.get(_spelling(written))

    def heading(self, column: str) -> str | None:
        """The name that a column stands for. Databases turn `Flag-waving` into `flag_waving`."""
        return self.find(column) or next((n for n in self._names.values() if name_key(n) == name_key(column)), None)

    def nearest(self, written: str, cutoff: float) -> str | None:
        close = get_close_matches(_spelling(written[:200]), self._names, 1, cutoff)
        return self._names[close[0]] if close else None

    def hint(self, written: str) -> str:
        """A sentence to add to a refusal, or nothing."""
        part = _spelling(written)
        longer = (name for spelling, name in self._names.items() if len(part) > 3 and part in spelling)
        name = next(longer, None) or self.nearest(written, cutoff=0.5)
        return f" Did you mean {name!r}?" if name else ""

    def names_in(self, value: Any) -> list[str]:
        """Known names in their proper spelling, and unknown ones as they were written."""
        return [name for name, _, _ in self.marks_in(value)]

    def marks_in(self, value: Any) -> list[tuple[str, Any, Any]]:
        """Each name with the start and the end of its span, which are None if it has none."""
        if value is None:
            return []
        if isinstance(value, list | dict) and value != {}:
            marks = map(_name_and_offsets, value if isinstance(value, list) else [value])
            return [
                (name, start, end)
                for names, start, end in marks
                for written in (names if isinstance(names, list) else [names])
                for name in self._split(as_string(written) or "")
            ]
        cell = (as_string(value) or "").strip()
        if cell[:1] + cell[-1:] in ("[]", "{}", "()") and not self.find(cell):
            return self.marks_in(_listed(cell))
        return [(name, None, None) for name in self._split(cell)]

    def _split(self, cell: str) -> Iterator[str]:
        """The longest known name wins, because a name may have commas in it."""
        pieces = _DELIMITER.split(cell)
        start = 0
        while start < len(pieces):
            for end in range(min(len(pieces), start + self._most_pieces), start, -2):
                if name := self.find("".join(pieces[start:end])):
                    yield name
                    break
            else:
                if fold(pieces[start]) not in _NO_LABELS:
                    yield pieces[start].strip()
            start = end + 1


class LabelColumns:
    """Where one file has its labels."""

    def __init__(self, source: Source, columns: Columns, vocabulary: Vocabulary) -> None:
        self._source, self._vocabulary = source, vocabulary
        header = source.header
        named = (
            None
            if source.export and "is_labelled" in header.names and columns.labels in OWN_LABEL_KEYS
            else columns.labels
        )
        listed = header.find("labels", named)
        self.marked = (
            {} if listed else {column: name for column in header.names if (name := vocabulary.heading(column))}
        )
        """Each label's own column, if the file has such columns."""
        self.names = [header.named(column) for column in self.marked] or [header.require("labels", named)]
        if self.marked:
            self._refuse_misspelled_columns()

    def read(self, values: list[Any], number: int) -> list[tuple[str, Any, Any]]:
        """As `Vocabulary.marks_in` gives them."""
        if all(value is ABSENT for value in values):
            raise InputError(f"{self._source.where(number)} has no {self.names[0]!r}. Give [] for no labels.")
        if not self.marked:
            return self._vocabulary.marks_in(values[0])
        marks = zip(self.marked.values(), values, strict=True)
        return [(name, None, None) for name, value in marks if self._is_marked(name, value, number)]

    def _is_marked(self, name: str, value: Any, number: int) -> bool:
        mark = "" if value is ABSENT else fold(as_string(value) or "")
        if mark not in _MARKS:
            raise InputError(f"{self._source.where(number)} has {mark[:60]!r} under {name!r}. Give 1 or 0.")
        return _MARKS[mark]

    def _refuse_misspelled_columns(self) -> None:
        for column in self._source.header.names:
            nearest = self._vocabulary.nearest(column, cutoff=0.75)
            if nearest and nearest not in self.marked.values() and not Columns().roles([column]):
                raise InputError(
                    f"{self._source.file} has the column {column!r}, which is no label. "
                    f"Did you mean {nearest!r}? Rename the column."
                )


def _name_and_offsets(item: Any) -> tuple[Any, Any, Any]:
    """The forms in which the shared tasks and the labelling tools write a label."""
    match item:
        case [int(start), int(end), name]:
            return name, start, end
        case {"technique": name} | {"label": name} | {"labels": name} | {"choices": name}:
            return name, item.get("start", item.get("start_offset")), item.get("end", item.get("end_offset"))
        case _:
            return item, None, None


def _listed(cell: str) -> list[Any] | dict[str, Any]:
    """A list as JSON, Python or NumPy prints it. NumPy puts no commas between the items."""
    try:
        if isinstance(items := json.loads(cell), list | dict) and items:
            return items
    except ValueError, RecursionError:
        pass
    if _QUOTED.sub("", cell[1:-1]).strip(", \r\n"):
        return [cell[1:-1]]
    return [single.replace("\\'", "'") or double[1:-1] for single, double in _QUOTED.findall(cell)]


def _spelling(name: str) -> str:
    # Word processors curl apostrophes.
    return fold(name).replace("\u2019", "'").replace(", ", ",")
