"""Users' text in one standard form, and safe to show in a terminal, a page or a model card."""

import re
import unicodedata

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Control and direction codes are spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def clean_text(text: str) -> str:
    """The same text however it was saved. The official files spell a line break as a backslash and an n."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\\" in text:
        text = text.replace("\\n", "\n")
    return (text if text.isascii() else unicodedata.normalize("NFC", text.replace("\xa0", " "))).strip()
