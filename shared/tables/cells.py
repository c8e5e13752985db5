"""A cell's value as a string, whichever format it came from."""

import json
import re
from typing import Any, Self

from pctl.shared.plain_text import clean_text

_SURROGATES = re.compile("[\ud800-\udfff]")

# A spreadsheet runs a cell that starts with one of these signs, but not behind an apostrophe. Cells that already start
# with apostrophes get one more, so that taking one off always restores the original.
# Spaces are spelled out because Python and Arrow both run this pattern, and `\s` differs between them.
FORMULA = "'*(?:[\t\r\n]|[\x01- \x85\xa0\u2000-\u200b\u2028\u2029\u3000]*[-=+@\uff0d\uff1d\uff0b\uff20])"
_NEUTRALISED = re.compile("'" + FORMULA)


class WrittenFloat(float):
    """A JSON number that remembers its spelling, because `1e5` and `1.10` may be ids."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


def is_whole(text: str) -> bool:
    """Whether it has no lone surrogate. Encoding it finds out several times faster than a search does."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def as_string(value: Any) -> str | None:
    """None for no value. Half an emoji, which UTF-8 cannot hold, becomes the replacement character."""
    if isinstance(value, str):
        return value if value.isascii() or is_whole(value) else _SURROGATES.sub("\ufffd", value)
    match value:
        case None:
            return None
        case WrittenFloat():
            return value.spelling
        case float():
            # Excel holds every number as a float, and so does pandas in a column with gaps, which are NaN.
            return None if value != value else repr(value).removesuffix(".0")
        case bool() | list() | dict():
            return as_string(json.dumps(value, ensure_ascii=False, default=str))
        case bytes():
            return value.decode(errors="replace")
        case _:
            return str(value)


def cleaned_offset(text: str, offset: int) -> int:
    """Where a place in `text` is in `clean_text(text)`."""
    # The letter keeps the white space before that place from being trimmed.
    return min(len(clean_text(text[:offset] + "x")) - 1, len(clean_text(text)))


def without_guard(cell: str) -> str:
    """Undo what keeps a cell of our own CSV files from running as a formula."""
    return cell[1:] if _NEUTRALISED.match(cell) else cell
