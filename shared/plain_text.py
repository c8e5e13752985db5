"""Showing users' text where control codes would act: in a terminal, a page or a model card."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Control and direction codes are spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
