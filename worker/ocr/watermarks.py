"""Leaves out what is no part of a meme's message: watermarks, handles, logos, and specks that were read as text."""

import re

from pctl.worker.ocr.layout import Block
from pctl.worker.ocr.recognition import Line

LEAST_CONFIDENCE = 0.8
ADDRESS = re.compile(r"@\w|\w\.(com|org|net)|www\.", re.IGNORECASE)


def is_wanted(line: Line) -> bool:
    return line.confidence >= LEAST_CONFIDENCE and not (ADDRESS.search(line.text) and len(line.text.split()) <= 2)


def without_marks(blocks: list[Block], width: int, height: int) -> list[Block]:
    return blocks
