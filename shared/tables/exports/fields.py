"""Turning a post's fields into the text that a person would read, a time, or a picture's path."""

import html
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from pctl.shared.tables.cells import as_string

_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{2,31});")
_BLOCK_END = r"/(?:p|li|ul|ol|blockquote|pre|h[1-6]|div)>\s*"
_character = lru_cache(1024)(html.unescape)
_LINE_END = re.compile(rf"<(?:br\b[^<>]*>|{_BLOCK_END}(?:<{_BLOCK_END})*)", re.IGNORECASE)
_TAG = re.compile(r"""</?[a-zA-Z](?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+>""")
_PICTURE = re.compile(r"\.(jpe?g|png|gif|webp|bmp|tiff?|hei[cf]|avif)([?#].*)?$", re.IGNORECASE)


def string(value: Any) -> str:
    if value is None or type(value) is str:
        return value or ""
    if isinstance(value, list | dict):
        raise TypeError("A text is a list or an object.")
    return as_string(value) or ""


def joined(first: Any, second: Any) -> str:
    first, second = string(first).strip(), string(second).strip()
    return f"{first}\n{second}" if first and second else first or second


def unescaped(text: str) -> str:
    """Only whole entities: `html.unescape` alone would also take the `&copy` in a link's query for one."""
    return _ENTITY.sub(lambda entity: _character(entity[0]), text) if "&" in text else text


def from_html(value: Any) -> str:
    """For the HTML that platforms write themselves, in which every `<` of the author's is escaped."""
    text = string(value).replace("<br>", "\n").removeprefix("<p>").removesuffix("</p>")  # Most need no more.
    return unescaped(_TAG.sub("", _LINE_END.sub("\n", text)) if "<" in text else text)


def from_seconds(value: Any) -> str | None:
    """Unix time as ISO 8601. What is not a number stays as it was written."""
    try:
        return datetime.fromtimestamp(int(float(value)), UTC).isoformat()
    except TypeError, ValueError, OverflowError, OSError:
        return as_string(value)


def first_picture(paths: Iterable[Any]) -> str | None:
    """The first path or URL that names a picture, and not a video, a document or a page."""
    return next((path for path in paths if isinstance(path, str) and _PICTURE.search(path)), None)


def first_object(value: Any) -> dict[str, Any]:
    """The first item of an array of objects, or an empty object for anything else."""
    return value[0] if isinstance(value, list) and value and isinstance(value[0], dict) else {}
