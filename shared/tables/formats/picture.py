"""Picture files, told by their first bytes, and a folder or archive of them as a table of `id` and `image`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pctl.shared.errors import InputError
from pctl.shared.pictures import SIGNATURE_BYTES, picture_format
from pctl.shared.tables.columns import Header
from pctl.shared.tables.containers.files import File, Folder
from pctl.shared.tables.formats.source import Row, Source

PICTURES = "pictures"
"""The `format` of such a table."""
SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|a?png|webp|gif|avif|hei[cf]|bmp|tiff?|jxl)")
"""TIFF and JPEG XL are not decoded. They come back as damaged, which is better than not at all."""


def starts_like_picture(file: File) -> bool:
    with suppress(InputError):
        if is_regular(file):
            with file.open() as stream:
                return picture_format(stream.read(SIGNATURE_BYTES)) is not None
    return False


def is_picture(file: File) -> bool:
    """One that is so broken that only its name tells counts too, so that it gets its row."""
    return bool(SUFFIX.fullmatch(file.suffix)) or starts_like_picture(file)


def is_regular(file: File) -> bool:
    """Opening a named pipe would block."""
    return not isinstance(file.container, Folder) or Path(str(file)).is_file()


def open_pictures(dump: Path, files: Sequence[File]) -> Source:
    """A row for each file. An `image` cell is the `File` itself."""

    def rows(names: Sequence[str]) -> Iterator[Row]:
        for number, file in enumerate(files, 1):
            yield number, [file if name == "image" else file.name for name in names], None

    dump = dump.absolute()
    return Source(Header(File(Folder(dump.parent), dump.name), ["id", "image"]), PICTURES, "picture", rows)
