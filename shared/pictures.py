"""What counts as a picture, and how its text joins a row's caption."""

import re

from pctl.shared.records.schemas import DAMAGED, EMPTY, OK

SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "AVIF": rb"....ftyp(....){0,10}avi[fs]",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)",
    "BMP": rb"BM.{13}\x00\x00\x00",
}
"""How each format that pctl decodes starts. A text that begins with "BMW" matches none."""
SIGNATURE_BYTES = 64


def picture_format(start: bytes) -> str | None:
    return next((name for name, signature in SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def with_picture_text(caption: str | None, read: str | None) -> str:
    return "\n\n".join(filter(None, (caption, read)))


def joined_row(caption: str, status: str, read: str | None) -> tuple[str, str]:
    """A row's text and status. `read` is None if its picture is missing or broken, and empty if it has none."""
    if status == DAMAGED:
        return "", DAMAGED
    text = with_picture_text(caption, read)
    return text, OK if text else DAMAGED if read is None else EMPTY
