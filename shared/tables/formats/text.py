"""A file, compressed or not, as lines of text."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.columns import Header
from pctl.shared.tables.formats.source import Row, Source

NOT_UTF8 = "it is not UTF-8 text (save the file as UTF-8)"

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            compression = _COMPRESSIONS.get(file.peek()[:2])
            yield io.BufferedReader(pa.CompressedInputStream(file, compression), 1 << 16) if compression else file
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read ({str(error).strip()}). Check it, or export it again.") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """UTF-8, or the UTF-16 that Windows writes. Bytes that are neither stay visible to `has_bad_bytes`."""
    with open_bytes(path) as file:
        yield io.TextIOWrapper(file, json.detect_encoding(file.peek()), "surrogateescape", newline="")


def has_bad_bytes(text: str) -> bool:
    return not text.isascii() and _ESCAPED_BYTE.search(text) is not None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        number = 0
        while line := file.readline(limits.ROW_CHARACTERS + 1):
            number += 1
            if len(line) > limits.ROW_CHARACTERS:
                raise limits.row_too_long(path, number)
            yield number, line


def open_plain(path: Path) -> Source:
    """One text a line, in a column called `text`."""

    def rows(names: Sequence[str]) -> Iterator[Row]:
        for number, line in read_lines(path):
            if not line.isspace():
                yield number, [line.rstrip("\r\n")] * len(names), NOT_UTF8 if has_bad_bytes(line) else None

    return Source(Header(path, ["text"]), "line", rows)
