"""The texts and pictures in whatever a program hands to `predict`."""

import logging
import os
from collections.abc import Mapping
from numbers import Number
from pathlib import Path
from typing import Any

from PIL.Image import Image

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.cells import as_string
from pctl.shared.tables.columns import usual_columns
from pctl.shared.tables.formats.picture import SUFFIX

_MISSING = ("NoneType", "NAType", "NaTType")
"""By name, so that pandas need not be installed."""
_log = logging.getLogger(__name__)

type Picture = Path | Image


def texts_in(given: Any) -> list[str | Picture]:
    """`given` is a list, a column, or a table with a text column. A missing value becomes an empty text.

    The texts are not cleaned, as spans count their offsets in them.
    """
    if isinstance(given, str | bytes | os.PathLike | Image):
        raise InputError("predict takes a list of texts or pictures. Put a single one in a list.")
    names = (
        list(given) if isinstance(given, Mapping) else getattr(given, "column_names", getattr(given, "columns", None))
    )
    if names is not None:
        return texts_in(given[_text_column(list(names))])
    values = given.to_pylist() if hasattr(given, "to_pylist") else given
    items = [_text(value, place) for place, value in enumerate(values)]
    if items and all(isinstance(item, str) and SUFFIX.fullmatch(item[item.rfind(".") :].lower()) for item in items):
        _log.warning("These strings are scored as texts. To read the pictures that they name, give each as a Path.")
    return items


def _text_column(names: list[Any]) -> str:
    if len(found := usual_columns("text", list(map(str, names)))) != 1:
        raise InputError(
            f"predict cannot tell which of the columns {names[:40]} holds the texts. Give it that column alone."
        )
    return found[0]


def _text(value: Any, place: int) -> str | Picture:
    if isinstance(value, os.PathLike | Image):
        return value if isinstance(value, Image) else Path(value)
    if type(value).__name__ in _MISSING or (isinstance(value, Number) and value != value):
        return ""
    if not isinstance(value, str | bytes | Number):
        raise InputError(f"predict takes texts, and item {place} is a {type(value).__name__}. Give it the text alone.")
    if len(text := as_string(value) or "") > limits.TEXT_CHARACTERS:
        raise InputError(f"Item {place} has more than {limits.TEXT_CHARACTERS:,} characters. Split it.")
    return text
