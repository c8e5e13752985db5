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

_BLOCK = 1 << 16
_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # Reddit's dumps need 2 GiB.
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": lambda file: _Streams(file, bz2.BZ2Decompressor),
    rb"\xfd7zXZ\x00": lambda file: _Streams(file, lzma.LZMADecompressor),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda file: zstd.open(file, options=_LONG_WINDOW),
}


class _Streams(io.RawIOBase):
    """`bz2.open` and `lzma.open` take padding, or a later stream that starts damaged, for the end of the file."""

    def __init__(self, file: IO[bytes], new: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]) -> None:
        self._file, self._new, self._decompressor = file, new, new()

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            if self._decompressor.eof:
                packed = self._decompressor.unused_data
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._file.read(_BLOCK)):
                        return 0
                self._decompressor = self._new()
            elif not self._decompressor.needs_input:
                packed = b""
            elif not (packed := self._file.read(_BLOCK)):
                raise EOFError("it is cut off")
            data = self._decompressor.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)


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
        stream = io.BufferedReader(_Limited(opener(stream), name, most), _BLOCK)
    raise limits.packed_too_deep(name)
