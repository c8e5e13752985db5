"""The files of a dump, whether they lie in a folder, a zip or a tar, and how to stream one by its name.

Nothing is ever written under a name from an archive. What needs seeking and cannot, such as a compressed tar, is copied
to one nameless temporary file.
"""

import io
import posixpath
import re
import shutil
import tarfile
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Self

import pyarrow as pa

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.containers import compression

_NOT_DATA_NAMES = (
    r"\.|~\$|Icon\r$|no-data(\.\w+)?$",  # Hidden files, and what Excel, macOS and Facebook leave beside the data.
    r"(__MACOSX|PaxHeaders?(\.\d+)?)/",  # What archivers add.
    r"_[^./]*$|_(temporary|logs|\w+_(log|metadata|manifest)|change_data)/",  # Spark's markers and working folders.
    r"(README|LICEN[CS]E)(\.\w+)?$|READ[ _]?ME([._ -]\w+)?\.txt$",
    r"(LICEN[CS]E-(MIT|APACHE)|COPYING|NOTICE|CHANGELOG|CITATION|(MD5|SHA\d+|CHECK)SUMS?)(\.txt)?$",
)
_NOT_DATA = re.compile(f"(^|/)({'|'.join(_NOT_DATA_NAMES)})", re.IGNORECASE)
_ARCHIVE_NAME = re.compile(r"\.(zip|tar(\.\w+)?|tgz|tbz2?|txz|tzst)$", re.IGNORECASE)
_OFFICE_MEMBERS = {"[Content_Types].xml", "mimetype"}
_OFFICE_START = re.compile(rb"\[Content_Types\]\.xml|mimetype|docProps/|xl/|_rels/")
_READ_ERRORS = (OSError, UnicodeError, pa.ArrowException, zipfile.BadZipFile, tarfile.TarError, *compression.ERRORS)


@dataclass(frozen=True)
class File:
    container: Folder | Archive
    member: str
    """Its path within the container."""

    @classmethod
    def at(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
        return cls(Folder(path.parent), path.name)

    def __str__(self) -> str:
        return str(self.container.path / self.member)

    @property
    def name(self) -> str:
        """Its path from the top of the dump, through any archive on the way."""
        return self.container.prefix + self.member

    @property
    def suffix(self) -> str:
        """In lower case, and without that of its compression."""
        return Path(compression.SUFFIX.sub("", self.member.lower())).suffix

    def beside(self, relative: str) -> File | None:
        """The file at a path relative to this one, unless it is missing or lies outside the container."""
        return self.container.find(posixpath.join(posixpath.dirname(self.name), relative))

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Its bytes, decompressed."""
        with _explained(self), self.container.open(self.member) as stream:
            yield compression.decompressed(stream, self, self.most_bytes)

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        with self.open() as stream:
            if stream.seekable() and isinstance(self.container, Folder):
                yield stream
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(stream, copy, 1 << 20)
                copy.seek(0)
                yield copy

    @property
    def outermost(self) -> File:
        """The file on disk that holds it."""
        return self.container.file.outermost if isinstance(self.container, Archive) else self

    @cached_property
    def most_bytes(self) -> int:
        return max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * Path(str(self.outermost)).stat().st_size)

    def check_size(self) -> None:
        """Decompress a small file at once, since parsing one that passes the limit would take minutes to find out."""
        if self.most_bytes == limits.UNPACKED_BYTES:
            with self.open() as stream:
                while not stream.seekable() and stream.read(1 << 20):
                    pass


@dataclass(frozen=True)
class Folder:
    path: Path
    prefix = ""

    def members(self) -> list[str]:
        paths = (path for path in self.path.rglob("*") if path.is_symlink() or not path.is_dir())
        return [path.relative_to(self.path).as_posix() for path in paths]

    def find(self, name: str) -> File | None:
        """The file with this `File.name`."""
        name = posixpath.normpath(name)
        is_inside = not name.startswith(("/", "../")) and "\0" not in name
        return File(self, name) if is_inside and (self.path / name).is_file() else None

    def open(self, member: str) -> io.BufferedReader:
        if not (path := self.path / member).is_file():  # Opening a pipe would wait for ever.
            raise OSError("it is not a file")
        return path.open("rb")


@dataclass(frozen=True, eq=False)
class Archive:
    file: File
    prefix: str
    depth: int

    @property
    def path(self) -> Path:
        return Path(str(self.file))

    def members(self) -> list[str]:
        return list(_index(self).entries)

    def find(self, name: str) -> File | None:
        """The file with this `File.name`."""
        member = posixpath.normpath(name).removeprefix(self.prefix)
        return File(self, member) if member in _index(self).entries else None

    def open(self, member: str) -> io.BufferedReader:
        return _index(self).open(member)


class _Index:
    """An open zip or tar. It closes when neither the cache nor a stream of one of its members holds it."""

    def __init__(self, file: File) -> None:
        self._file, stack = file, ExitStack()
        weakref.finalize(self, stack.close)
        with _explained(file):
            stream = stack.enter_context(file.open_seekable())
            is_zip = not _is_tar(stream.read(512))
            stream.seek(0)
            self._archive = zipfile.ZipFile(stream) if is_zip else tarfile.TarFile(fileobj=stream)
            stack.callback(self._archive.close)
            self.entries: dict[str, zipfile.ZipInfo | tarfile.TarInfo] = {}
            self.size = 0
            for name, size, entry in self._listing(stream):
                # Leading slashes and dots go, so that a name never seems to lie outside the archive.
                if self.entries.setdefault(posixpath.normpath(f"/{name}").lstrip("/"), entry) is not entry:
                    raise InputError(f"{file} holds two files called {name!r}. Unpack it, and give the one you mean.")
                self.size += size
                if len(self.entries) > limits.ARCHIVE_MEMBERS:
                    raise InputError(f"{file} passes the limit of {limits.ARCHIVE_MEMBERS:,} files. Unpack it.")

    def _listing(self, stream: IO[bytes]) -> Iterator[tuple[str, int, zipfile.ZipInfo | tarfile.TarInfo]]:
        if isinstance(self._archive, zipfile.ZipFile):
            # Of a zip that is cut off, the library may take the index of another zip within it for its own.
            if min((entry.header_offset for entry in self._archive.infolist()), default=0):
                raise zipfile.BadZipFile("it is broken or cut off")
            entries = (entry for entry in self._archive.infolist() if not entry.is_dir())
            yield from ((entry.filename.replace("\\", "/"), entry.file_size, entry) for entry in entries)
            return
        yield from ((entry.name, entry.size, entry) for entry in self._archive if entry.isfile() or entry.islnk())
        # The library takes a header that is cut off or broken for the end of the archive.
        stream.seek(self._archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is broken or cut off")

    def open(self, member: str) -> io.BufferedReader:
        extract = self._archive.open if isinstance(self._archive, zipfile.ZipFile) else self._archive.extractfile
        try:
            stream: io.BufferedReader = io.BufferedReader(extract(self.entries[member]), 1 << 16)  # type: ignore[arg-type]
        except (RuntimeError, KeyError) as error:
            cause = "it needs a password" if "password" in str(error) else error
            raise InputError(f"{self._file}/{member} cannot be read ({cause}). Unpack the archive yourself.") from None
        weakref.finalize(stream, id, self)  # The stream keeps the archive open.
        return stream


@lru_cache(maxsize=limits.CONTAINER_NESTING + 1)
def _index(archive: Archive) -> _Index:
    """Only a few are open at once, since a folder may hold thousands."""
    return _Index(archive.file)


def files_in(path: Path) -> list[File]:
    """Every file of a dump, pictures included, in the order of their names. A file on its own is a dump of one."""
    if path.is_dir():
        return list(_files_under(Folder(path), {}))
    file = File.at(path)
    return list(_files_under(Archive(file, "", 1), {})) if _is_archive(file) else [file]


def _files_under(container: Folder | Archive, unpacked: dict[File, int]) -> Iterator[File]:
    """`unpacked` sums the sizes of all that each archive on disk holds, at any depth."""
    depth = 0
    if isinstance(container, Archive):
        depth, outermost = container.depth, container.file.outermost
        if depth > limits.CONTAINER_NESTING:
            raise limits.packed_too_deep(container.file)
        unpacked[outermost] = unpacked.get(outermost, 0) + _index(container).size
        if unpacked[outermost] > outermost.most_bytes:
            raise limits.too_large(outermost, outermost.most_bytes)
    for member in sorted(container.members(), key=lambda member: member.split("/")):
        if _NOT_DATA.search(member):
            continue
        file = File(container, member)
        if _ARCHIVE_NAME.search(member) and _is_archive(file):
            yield from _files_under(Archive(file, f"{file.name}/", depth + 1), unpacked)
        else:
            yield file


def _is_archive(file: File) -> bool:
    """A workbook is a zip too, but not an archive of files."""
    with file.open() as stream:
        start = stream.read(512)
    if not start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _is_tar(start)
    if _OFFICE_START.match(start, 30):
        return False
    with file.open_seekable() as seekable, zipfile.ZipFile(seekable) as archive:
        return _OFFICE_MEMBERS.isdisjoint(archive.namelist())


def _is_tar(start: bytes) -> bool:
    return start[257:].startswith((b"ustar\0", b"ustar  \0"))


@contextmanager
def _explained(file: File) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        raise InputError(f"{file} cannot be read ({str(error).strip()}). Check it, or export it again.") from None
