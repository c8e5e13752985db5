"""Which of a dump's files are read, and each of them as a table."""

import logging
import mimetypes
import posixpath
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pctl.shared.errors import InputError
from pctl.shared.tables.columns import Columns, image_columns
from pctl.shared.tables.containers.files import File, files_in
from pctl.shared.tables.exports.export import Download, Export
from pctl.shared.tables.exports.known import EXPORTS
from pctl.shared.tables.exports.reader import Top, as_table, recognise, top_of
from pctl.shared.tables.formats.detect import HTML_CURE, SUFFIXES, open_format
from pctl.shared.tables.formats.json_rows import JsonFile
from pctl.shared.tables.formats.picture import PICTURES, is_picture, open_pictures, starts_like_picture
from pctl.shared.tables.formats.source import Source

_POSTS_NAME = re.compile(
    "|".join(rf"(?:{export.download.posts})\.(?:js|json|html)" for export in EXPORTS if export.download)
)
_log = logging.getLogger(__name__)


class Contents(NamedTuple):
    sources: list[Source]
    """In the order in which they are read. There may be none."""
    others: list[File]
    """Pictures, files of unknown kinds, and the files of a platform's download that hold no posts."""


class _Opened(NamedTuple):
    table: Source | JsonFile
    export: Export | None


class _Inside(NamedTuple):
    name: str
    """A file's path from the top of the download."""
    top: Top
    download: Download


def open_sources(path: Path, columns: Columns, *, or_pictures: bool = False) -> list[Source]:
    """The tables of a file, a folder or an archive. There is at least one."""
    sources, others = tables_or_pictures(path, columns) if or_pictures else contents_of(path, columns)
    if not sources and any(map(is_picture, others)):
        raise InputError(f"{path} is not a table. Read its pictures with `pctl submit ocr`, and give what that writes.")
    if not sources:
        raise no_tables(path)
    if columns.pictures:  # Rows name them.
        others = [file for file in others if not is_picture(file)]
    if others:
        # The one that the user is most likely to miss.
        example = max(others, key=lambda file: file.suffix in SUFFIXES)
        wanted = "pictures" if sources[0].format == PICTURES else "tables of posts"
        _log.warning("Passing over files that are not %s (%d), such as %s.", wanted, len(others), example)
    if or_pictures and not columns.pictures and any(map(is_picture, others)):
        _log.warning("To read the pictures in %s, add --pictures or --image-column.", path)
    return sources


def tables_or_pictures(path: Path, columns: Columns) -> Contents:
    """The pictures are the rows where there is no table, or where they were asked for and no table names them."""
    contents = contents_of(path, columns)
    has_posts = any(source.export or image_columns(source.header.names) for source in contents.sources)
    if contents.sources and (has_posts or not columns.pictures or columns.image):
        return contents
    if not (pictures := dict.fromkeys(filter(is_picture, contents.others))):
        return contents
    others = [*(source.file for source in contents.sources), *contents.others]
    return Contents([open_pictures(path, list(pictures))], [file for file in others if file not in pictures])


def no_tables(path: Path) -> InputError:
    return InputError(f"{path} holds no JSON, JSON Lines, CSV, TSV, Parquet, Excel or text file, and no known export.")


def contents_of(path: Path, columns: Columns) -> Contents:
    files = files_in(path)
    if [str(file) for file in files] == [str(path)]:
        [file] = files
        return Contents([], files) if is_picture(file) else Contents([as_table(*_open(file, columns), columns)], [])
    opened = {
        file: _try_to_open(file, columns) for file in files if _may_be_table(file) and not starts_like_picture(file)
    }
    exports = {file: each.export for file, each in opened.items() if isinstance(each, _Opened) and each.export}
    downloads = _downloads(exports)
    sources = {}
    for file in files:
        each, inside = opened.get(file), _downloads_around(file, downloads)
        if any(re.fullmatch(download.attachments, name) for name, _, download in inside):
            continue
        if _POSTS_NAME.fullmatch(posixpath.basename(file.name)):
            # What is named as a download's posts is never passed over for being broken, or for being HTML.
            if isinstance(each, InputError):
                raise each
            if file.suffix == ".html" and not inside:
                raise InputError(f"{file} is HTML, which pctl does not read. {HTML_CURE}")
        if each and (file in exports or (file.suffix in SUFFIXES and not _is_other_file(each, inside, columns))):
            sources[file] = each
    return Contents(
        [_as_table(sources[file], columns) for file in _in_order(list(sources), exports)],
        [file for file in files if file not in sources],
    )


def _open(file: File, columns: Columns) -> _Opened:
    table = open_format(file, columns)
    return _Opened(table, recognise(table))


def _try_to_open(file: File, columns: Columns) -> _Opened | InputError:
    """Whether an error matters depends on the files around this one."""
    try:
        return _open(file, columns)
    except InputError as error:
        return error


def _may_be_table(file: File) -> bool:
    """An export may have any name, such as `tweets.js` or `comments.2024-03.zst`."""
    if Path(str(file)).is_dir():  # A link to a folder.
        return False
    return file.suffix in SUFFIXES or file.suffix == ".js" or not mimetypes.guess_file_type(f"a{file.suffix}")[0]


def _as_table(each: _Opened | InputError, columns: Columns) -> Source:
    if isinstance(each, InputError):
        raise each
    return as_table(*each, columns)


def _downloads(exports: dict[File, Export]) -> dict[str, set[tuple[Top, Download]]]:
    """By what the names of their files start with."""
    downloads = defaultdict(set)
    for file, export in exports.items():
        if export.download:
            top = top_of(file, export)
            downloads[top.prefix].add((top, export.download))
    return downloads


def _downloads_around(file: File, downloads: dict[str, set[tuple[Top, Download]]]) -> list[_Inside]:
    starts = [0, *(slash.end() for slash in re.finditer("/", file.name))]
    return [_Inside(file.name[at:], *found) for at in starts for found in downloads.get(file.name[:at], ())]


def _is_other_file(each: _Opened | InputError, inside: list[_Inside], columns: Columns) -> bool:
    """Where the posts were taken out of their download, a table right beside them may be the user's own."""
    return any(
        re.fullmatch(download.others, name) and (top.is_laid_out or "/" in name or not _has_text_column(each, columns))
        for name, top, download in inside
    )


def _has_text_column(each: _Opened | InputError, columns: Columns) -> bool:
    try:
        source = _as_table(each, columns)
    except InputError:
        return False
    return source.format != "plain text" and "text" in columns.roles(source.header.names)


def _in_order(files: list[File], exports: dict[File, Export]) -> list[File]:
    """By name, but the parts of a download by their numbers: `tweets.js`, `tweets-part2.js`, `tweets-part10.js`."""

    def numbered(file: File) -> list[str | int]:
        parts = re.split(r"(\d+)", posixpath.splitext(file.name)[0])
        return [int(part) if at % 2 else part for at, part in enumerate(parts)]

    places = defaultdict(list)
    for at, file in enumerate(files):
        if file in exports and exports[file].download:
            places[posixpath.dirname(file.name), exports[file].name].append(at)
    ordered = files.copy()
    for group in places.values():
        for at, file in zip(group, sorted((files[at] for at in group), key=numbered), strict=True):
            ordered[at] = file
    return ordered
