"""gzip, bzip2, xz and zstd, told by their first bytes. Several streams in one file read as one."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from compression import zstd
from typing import IO, Any

from pctl.shared.tables import limits

ERRORS = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
SUFFIX = re.compile(r"(\.(gz|gzip|bz2|xz|zst|zstd))+$")

_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # Reddit's dumps need 2 GiB.
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda file: zstd.open(file, options=_LONG_WINDOW),
}


class _Limited(io.RawIOBase):
    def __init__(self, stream: io.BufferedIOBase, name: object, most: int) -> None:
        self._stream, self._name, self._most, self._size = stream, name, most, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        self._size += count
        if self._size > self._most:
            raise limits.too_large(self._name, self._most)
        return count


def decompressed(stream: io.BufferedReader, name: object, most: int) -> io.BufferedReader:
    """The stream itself if it is not compressed. Otherwise one that cannot seek, and refuses to pass `most` bytes."""
    for _ in range(limits.CONTAINER_NESTING + 1):
        start = stream.peek(10)[:10]
        opener = next((opener for magic, opener in _OPENERS.items() if re.match(magic, start)), None)
        if opener is None:
            return stream
        stream = io.BufferedReader(_Limited(opener(stream), name, most), 1 << 16)
    raise limits.packed_too_deep(name)
