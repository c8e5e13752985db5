"""The texts in whatever a program hands to `predict`."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.cells import as_string
from pctl.shared.tables.columns import usual_columns

_MISSING = ("NoneType", "NAType", "NaTType")
"""By name, so that pandas need not be installed."""


def texts_in(given: Any) -> list[str]:
    """`given` is a list, a column, or a table with a text column. A missing value becomes an empty text.

    The texts are not cleaned, as spans count their offsets in them.
    """
    if isinstance(given, str | bytes):
        raise InputError("predict takes a list of texts. Put a single text in a list.")
    names = (
        list(given) if isinstance(given, Mapping) else getattr(given, "column_names", getattr(given, "columns", None))
    )
    if names is not None:
        return texts_in(given[_text_column(list(names))])
    return [
        _text(value, place) for place, value in enumerate(given.to_pylist() if hasattr(given, "to_pylist") else given)
    ]


def _text_column(names: list[Any]) -> str:
    if len(found := usual_columns("text", list(map(str, names)))) != 1:
        raise InputError(
            f"predict cannot tell which of the columns {names[:40]} holds the texts. Give it that column alone."
        )
    return found[0]


def _text(value: Any, place: int) -> str:
    if type(value).__name__ in _MISSING or (isinstance(value, Number) and value != value):
        return ""
    if not isinstance(value, str | bytes | Number):
        raise InputError(f"predict takes texts, and item {place} is a {type(value).__name__}. Give it the text alone.")
    if len(text := as_string(value) or "") > limits.TEXT_CHARACTERS:
        raise InputError(f"Item {place} has more than {limits.TEXT_CHARACTERS:,} characters. Split it.")
    return text
