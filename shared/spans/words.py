"""Where a text's words are."""

import re
from typing import NamedTuple

_WORD = re.compile(r"\S+")


class Span(NamedTuple):
    label: str
    start: int
    end: int


def words(text: str) -> list[tuple[int, int]]:
    """The start and end of each word of a cleaned or prepared text."""
    return [match.span() for match in _WORD.finditer(text)]


def given_words(text: str) -> list[tuple[int, int]]:
    """The same words in the text as it was given, in which a backslash and an n are a line break."""
    return words(text.replace("\\n", "  "))
