"""A file as lines of text."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Self

lazy import chardet

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.cells import is_whole
from pctl.shared.tables.columns import Header
from pctl.shared.tables.containers.files import File
from pctl.shared.tables.formats.source import Row, Source

PLAIN_TEXT = "plain text"
NOT_UTF8 = "it is not UTF-8 text (name the file's encoding with --encoding, or save it as UTF-8)"

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_SAMPLE_LINES = 300
_CODE_PAGES = (
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "gb18030", "mac-roman"),
)
"""Those in which Excel saves a plain CSV file."""
_TIE = 0.01
"""A lead in chardet's confidence below this is noise: a lone `é` fits many code pages."""


@dataclass(frozen=True)
class TextFile:
    file: File
    encoding: str | None = None
    """None for UTF-8, or the UTF-16 that Windows writes."""

    def __str__(self) -> str:
        return str(self.file)

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Bytes that are not of the encoding stay visible to `has_bad_bytes`."""
        with self.file.open() as stream:
            # A file that says how it is encoded is believed, so one --encoding serves a command's other files too.
            marked = json.detect_encoding(stream.peek()[:4])
            encoding = self.encoding if self.encoding and marked == "utf-8" else marked
            yield io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")

    def lines(self) -> Iterator[tuple[int, str]]:
        most = limits.ROW_CHARACTERS
        with self.open() as stream:
            number = 0
            while line := stream.readline(most + 1):
                number += 1
                if len(line) > most:
                    raise limits.row_too_long(self, number)
                yield number, line

    def as_saved(self) -> Self:
        """For the formats that Excel and Notepad may save in Windows-1252. Other code pages need `--encoding`."""
        if self.encoding:
            return self
        with self.file.open() as stream:
            if json.detect_encoding(stream.peek()[:4]) != "utf-8":
                return self
            lines = _lines_beyond_ascii(stream)
            sample = list(islice(lines, _SAMPLE_LINES))
            if _is_mostly_utf8(joined := b"\n".join(sample)):
                return self
            code_page = _code_page(joined)
            # Read as Windows-1252, a line of UTF-8 would be garbled.
            if code_page != "cp1252" or any(map(_is_utf8, chain(sample, lines))):
                raise InputError(
                    f"{self} is not UTF-8 text throughout, and its bytes leave its encoding in doubt. Name it with "
                    f'--encoding, such as --encoding {code_page or "cp1252"}, or save the file as "CSV UTF-8".'
                )
        return type(self)(self.file, "cp1252")


def _lines_beyond_ascii(stream: IO[bytes]) -> Iterator[bytes]:
    while block := stream.read(1 << 18) + stream.readline(1 << 18):
        if not block.isascii():
            yield from (line for line in block.splitlines() if not line.isascii())


def _is_mostly_utf8(data: bytes) -> bool:
    """Then its stray bytes damage their own rows, and the rest is not garbled for their sake."""
    text = data.decode(errors="replace")
    broken = text.count("\ufffd") - data.count("\ufffd".encode())
    return 2 * broken <= len(text) - len(text.encode("ascii", "ignore"))


def _is_utf8(line: bytes) -> bool:
    return not has_bad_bytes(line.decode(errors="surrogateescape"))


def _code_page(data: bytes) -> str | None:
    """chardet's guess, or Windows-1252 if that gives the same text as one of its leading guesses."""
    guesses = chardet.detect_all(data, ignore_threshold=True, include_encodings=_CODE_PAGES, compat_names=False)
    leading = (guess["encoding"] for guess in guesses if guess["confidence"] > guesses[0]["confidence"] - _TIE)
    texts = {data.decode(name, "replace") for name in leading if name}
    return "cp1252" if data.decode("cp1252", "surrogateescape") in texts else guesses[0]["encoding"]


def has_bad_bytes(text: str) -> bool:
    return not text.isascii() and not is_whole(text) and _ESCAPED_BYTE.search(text) is not None


def open_plain(text: TextFile) -> Source:
    """One text a line, in a column called `text`."""

    def rows(names: Sequence[str]) -> Iterator[Row]:
        for number, line in text.lines():
            if not line.isspace():
                yield number, [line.rstrip("\r\n")] * len(names), NOT_UTF8 if has_bad_bytes(line) else None

    return Source(Header(text.file, ["text"]), PLAIN_TEXT, "line", rows, encoding=text.encoding)
