"""The picture of each row: a file that a cell names, bytes in the cell itself, or a file in a folder of pictures."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pctl.shared.errors import InputError
from pctl.shared.pictures import picture_format
from pctl.shared.records.schemas import UNREADABLE
from pctl.shared.tables import limits
from pctl.shared.tables.cells import as_string
from pctl.shared.tables.columns import PICTURE_COLUMN, Columns, image_columns
from pctl.shared.tables.containers.files import File, Folder
from pctl.shared.tables.formats import picture
from pctl.shared.tables.formats.source import ABSENT, Row, Source

_URL = re.compile(r"[a-z][a-z0-9+.-]*://|data:", re.IGNORECASE)
_log = logging.getLogger(__name__)


def image_column(source: Source, columns: Columns) -> str | None:
    """The column whose pictures are to be read, if the source has one."""
    if source.format == picture.PICTURES:
        return "image"
    if columns.image is not None:
        return source.header.named(columns.image)
    found = image_columns(source.header.names) if columns.pictures else []
    if len(found) > 1:
        raise InputError(f"{source.file} may have its pictures in {' or '.join(found)}. Choose with --image-column.")
    return found[0] if found else None


def has_pictures(sources: Sequence[Source], columns: Columns) -> bool:
    """Raises `InputError` if pictures were asked for, and none of the sources has any."""
    found = [image_column(source, columns) for source in sources]
    if columns.pictures and not any(found):
        raise InputError(f"{sources[0].file} has no column of pictures. Name it with --image-column.")
    return any(found)


def with_pictures(source: Source, columns: Columns, take: Callable[[bytes], str], *, warn: bool = True) -> Source:
    """The source with `PICTURE_COLUMN`, and with an empty text column if it has pictures and no captions.

    `take` gets each picture's content, and gives its cell. The cell is None in a row that names no picture, and
    `UNREADABLE` where the picture cannot be had.
    """
    header, column = source.header, image_column(source, columns)
    for name in columns.keep:
        header.named(name)
    is_captioned = not column or (source.format != picture.PICTURES and header.find("text", columns.text))
    added = [PICTURE_COLUMN, *([] if is_captioned else [columns.text or "text"])]

    def rows(names: Sequence[str]) -> Iterator[Row]:
        wants_pictures = column and PICTURE_COLUMN in names
        own = list(dict.fromkeys(name for name in [*names, *([column] if column else [])] if name not in added))
        lost, first = 0, ""
        for number, values, problem in source.rows(own):
            cells = dict(zip(own, values, strict=True))
            try:
                if column and wants_pictures and not problem and (content := _content(source, cells[column])):
                    cells[PICTURE_COLUMN] = take(content)
            except _UnreadableError as error:
                cells[PICTURE_COLUMN] = UNREADABLE
                lost, first = lost + 1, first or f"{source.unit} {number}: {error}"
            yield number, [cell.name if isinstance(cell, File) else cell for cell in map(cells.get, names)], problem
        if lost and warn:
            _log.warning("%s has pictures that cannot be read (%d). The first is %s.", source.file, lost, first)

    return replace(source, header=replace(header, names=[*header.names, *added]), rows=rows)


class _UnreadableError(InputError):
    pass


def _content(source: Source, cell: Any) -> bytes | None:
    """What is not a picture is never given, so that no table can have a private file beside it uploaded."""
    if isinstance(cell, dict):  # As Hugging Face's datasets save a picture.
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes):
        content, name = cell, "its cell"
    elif isinstance(cell, File):
        content, name = _read(cell), cell.name
    elif cell is not ABSENT and (name := (as_string(cell) or "").strip()):
        content = _read(_find(source, name))
    else:
        return None
    if len(content) > limits.PICTURE_BYTES:
        raise _UnreadableError(f"{name} passes the limit of {limits.PICTURE_BYTES:,} bytes")
    if not picture_format(content):
        raise _UnreadableError(f"{name} is not a JPEG, PNG, WebP, GIF, AVIF, HEIC or BMP picture")
    return content


def _read(file: File) -> bytes:
    if not picture.is_regular(file):
        raise _UnreadableError(f"{file.name} is not a file")
    try:
        with file.open() as stream:
            return stream.read(limits.PICTURE_BYTES + 1)
    except InputError as error:
        raise _UnreadableError(str(error).rstrip(".")) from None


def _find(source: Source, path: str) -> File:
    if _URL.match(path):
        raise _UnreadableError("it is a URL, and pctl fetches none")
    relative, container = path.replace("\\", "/"), source.file.container
    if relative.startswith("/") and isinstance(container, Folder):
        relative = os.path.relpath(relative, Path(str(source.file)).parent)
    if (file := source.picture(relative)) and _is_inside(file):
        return file
    raise _UnreadableError(f"{path[:200]} is missing, or lies outside the dump's folder")


def _is_inside(file: File) -> bool:
    """Once links are followed."""
    folder = file.container
    return not isinstance(folder, Folder) or Path(str(file)).resolve().is_relative_to(folder.path.resolve())
