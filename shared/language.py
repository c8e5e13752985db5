"""Which texts an English model cannot read. In doubt a text counts as English, so that a short meme is scored."""

import unicodedata
from collections.abc import Sequence

import pycld2
import regex

_SAMPLE = 600
"""The most characters that a text is judged by."""
_FEWEST_WORDS = 4
"""In fewer words than this, one name is enough to make the identifier sure of Basque or Danish."""
_NEAR_ENGLISH = ("en", "un", "sco", "zzp")
"""English and unknown, and Scots and Pig Latin, for which the identifier takes English slang."""

# Links, handles and addresses are in Latin letters whatever the language around them.
_ADDRESS = regex.compile(r"(?:https?://|www\.|@)\S+")
_LATIN = regex.compile(r"\p{Latin}+")
# A letter that stands alone is part of a drawn face such as (ツ), unless its script has a word in one character.
_OTHER_SCRIPT = regex.compile(r"(?V1)[[\p{L}\p{M}]--[\p{Latin}\p{Common}\p{Inherited}]]{2,}|[\p{Han}\p{Hangul}]")
# The identifier refuses control characters and unassigned code points.
_UNPRINTABLE = regex.compile(r"\p{C}")


def not_english(texts: Sequence[str]) -> list[bool]:
    return [_is_foreign(_sample(text)) for text in texts]


def _sample(text: str) -> str:
    """A long text's start, middle and end, with fancy letters such as bold or circled ones made plain."""
    if len(text) > _SAMPLE:
        part, middle = _SAMPLE // 3, len(text) // 2
        text = f"{text[:part]} {text[middle : middle + part]} {text[-part:]}"
    return str(_ADDRESS.sub(" ", unicodedata.normalize("NFKC", text)))


def _is_foreign(text: str) -> bool:
    if not text.isascii() and _letters(_OTHER_SCRIPT, text) > _letters(_LATIN, text):
        return True
    sure, _, languages = pycld2.detect(text if text.isprintable() else _UNPRINTABLE.sub(" ", text), isPlainText=True)
    _, code, percent, _ = languages[0]
    return bool(sure and code not in _NEAR_ENGLISH and percent > 50 and len(_LATIN.findall(text)) >= _FEWEST_WORDS)


def _letters(script: regex.Pattern[str], text: str) -> int:
    return sum(map(len, script.findall(text)))
