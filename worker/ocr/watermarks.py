"""Leaves out what is no part of a meme's message: watermarks, handles, logos, and specks that were read as text."""

import re
import statistics

from pctl.worker.ocr.layout import ACROSS, DOWN, Block, span

SMALL_BESIDE_REST, SMALL_IN_PICTURE = 0.67, 0.045
"""A mark's type is smaller than these parts of the picture's usual type, and of the picture's shorter side."""
MARGIN = 0.05
"""A part of the shorter side."""

ADDRESS = re.compile(r"@\w\S*|(https?://|www\.)\S+|\S*\w\.(com|org|net)(?![a-z])\S*|\b(fb|ig|t\.me)\S*/\S+", re.I)
CREDIT = re.compile(r"\b(facebook|instagram|twitter|tiktok|via|(made )?with mematic|ifunny\.co)\b", re.I)
POST_FOOTER = re.compile(r"\d\d?:\d\d ?([AP]M)? ?[·•].*\d|.*\bTwitter (for (iPhone|iPad|Android)|Web App)$")
USER_NAME = re.compile(r"\w*([a-z][A-Z]{2}|[a-z]\d\d)\w*|([A-Z][a-z]+){3,}|[a-z]{16,}")
SENTENCE_END = tuple('.!?…"”。\uff01\uff1f')


def without_marks(blocks: list[Block], width: int, height: int) -> list[Block]:
    blocks = [block for block in map(_without_addresses, blocks) if not _is_speck(block)]
    if len(blocks) < 2:
        return blocks
    usual = statistics.median(line.type_size for block in blocks for line in block for _ in line.text)
    side = min(width, height)

    def is_mark(block: Block) -> bool:
        text, size = " ".join(line.text for line in block), max(line.type_size for line in block)
        if len(text.split()) > 4 or len(text) > 32 or text.endswith(SENTENCE_END) or size > SMALL_IN_PICTURE * side:
            return False
        (left, right), (top, bottom) = span(block, ACROSS), span(block, DOWN)
        in_margin = min(left, top, width - right, height - bottom) < MARGIN * side
        return size < SMALL_BESIDE_REST * usual or (in_margin and bool(USER_NAME.fullmatch(text)))

    return [block for block in blocks if not is_mark(block)]


def _without_addresses(block: Block) -> Block:
    """An address or a handle within a sentence stays."""
    if len(block) > 1 and re.fullmatch(r"@\w+", block[1].text) and _is_name(block[0].text):
        block = block[2:]  # The heading of a post.
    return [line for line in block if not (_is_address(line.text) or POST_FOOTER.match(line.text))]


def _is_address(text: str) -> bool:
    """An icon beside it is often read as a letter or two."""
    if not (ADDRESS.search(text) or "mematic" in text or "ifunny" in text):
        return False
    return len(re.findall(r"\w", CREDIT.sub("", ADDRESS.sub("", text)))) < 3


def _is_name(text: str) -> bool:
    return text.istitle() and len(text.split()) <= 3 and not text.endswith(SENTENCE_END)


def _is_speck(block: Block) -> bool:
    letters = sum(character.isalnum() for line in block for character in line.text)
    return letters < 2 or (letters < 4 and min(line.confidence for line in block) < 0.95)
