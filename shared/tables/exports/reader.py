"""A file as a table: of its posts if it is a known export, and otherwise of its own columns."""

import logging
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from pctl.shared.errors import InputError
from pctl.shared.tables.columns import Columns, Header, name_key
from pctl.shared.tables.containers.files import Archive, File, Folder
from pctl.shared.tables.exports.export import PARENT, Export, UnknownTypeError
from pctl.shared.tables.exports.known import EXPORTS
from pctl.shared.tables.formats import json_rows
from pctl.shared.tables.formats.json_rows import HEADER_ROWS, NOT_AN_OBJECT, Json, JsonFile, Record
from pctl.shared.tables.formats.json_stream import Keys
from pctl.shared.tables.formats.source import ABSENT, Row, Source

_SAMPLE_ITEMS = 200
_ODD_SHAPE = (AttributeError, LookupError, TypeError, ValueError)
"""What a declaration's functions raise when a record is not laid out as they expect."""
_URL = re.compile(r"\w+://")
_log = logging.getLogger(__name__)


class Top(NamedTuple):
    """The top folder of the download that a file belongs to."""

    container: Folder | Archive
    prefix: str
    """What the names of the download's files start with."""
    is_laid_out: bool
    """Whether the file lies in the subfolder where the platform put it."""


def recognise(table: Source | JsonFile) -> Export | None:
    if isinstance(table, Source):
        return next((each for each in EXPORTS if each.cells and _matches(each, _cell_columns(table, each))), None)
    for record in _sample(table):
        for export in EXPORTS:
            if _matches(export, record) and export.about_file(table.text.file) is not None:
                return export
        if "text" in record:
            break
    return None


def as_table(table: Source | JsonFile, export: Export | None, columns: Columns) -> Source:
    """A path that the user gives from the top of an export's JSON reads it as any other JSON is read."""
    if isinstance(table, Source):
        return _flat_export(table, export) if export else table
    if export:
        source = _json_export(table, export)
        if "." not in (columns.text or "") or columns.text in (*source.header.names, *source.header.paths()):
            return source
    return json_rows.open_json(table, columns)


def top_of(file: File, export: Export) -> Top:
    container, folders = file.container, file.member.split("/")[:-1]
    outer = container.path.absolute().parts if isinstance(container, Folder) else ()
    pattern = export.download.folder if export.download else ""
    inner = re.search(f"(?:^|/)({pattern})$", "/".join([*outer, *folders])) if pattern else None
    depth = len(folders) - (inner[1].count("/") + 1 if inner else 0)
    if depth < 0:  # The user named a file or a folder inside the download.
        return Top(Folder(container.path.absolute().parents[-depth - 1]), "", True)
    return Top(container, container.prefix + "".join(f"{folder}/" for folder in folders[:depth]), bool(inner))


def _matches(export: Export, record: Json) -> bool:
    try:
        return bool(export.recognises(record))
    except _ODD_SHAPE:
        return False


def _paths(*exports: Export) -> set[Keys]:
    return {tuple(path.split(".")) for export in exports for path in export.lists}


def _sample(file: JsonFile) -> Iterator[Json]:
    if not file.is_object:
        yield from (record for _, record, _ in islice(file.records(), HEADER_ROWS))
        return
    parts: list[tuple[Keys, Json, list[Json]]] = []
    count = 0
    for path, parent, records in islice(file.lists(_paths(*EXPORTS)), HEADER_ROWS):
        parts.append((path, parent, items := [item for _, item, _ in islice(records, _SAMPLE_ITEMS)]))
        if (count := count + len(items)) >= _SAMPLE_ITEMS:
            break
    yield from (parent | {path[-1]: items} if path else parent for path, parent, items in parts)


def _streamed_items(file: JsonFile, export: Export, about: Json) -> Iterator[Record]:
    paths = _paths(export)
    ahead = enumerate(file.whole_parents(paths))
    for count, (path, parent, records) in enumerate(file.lists(paths)):
        if path and not all(key in parent for key in export.parent_keys):
            parent = next(whole for at, whole in ahead if at == count)
        for record in records:
            record[1][PARENT] = parent if path else about
            yield record


def _held_items(file: JsonFile, export: Export, about: Json, needed: Collection[str]) -> Iterator[Record]:
    paths = sorted(_paths(export))
    for number, record, problem in file.records(needed):
        is_item = True
        for *keys, key in paths:
            for parent in json_rows.items_at(record, tuple(keys)) if keys else (record,):
                if type(parent) is dict and type(parent.get(key)) is list:
                    is_item = False
                    for item in parent.pop(key):
                        is_object = type(item) is dict
                        (item := item if is_object else {})[PARENT] = parent
                        yield number, item, problem if is_object else NOT_AN_OBJECT
        if is_item:
            record[PARENT] = about
            yield number, record, problem


def _json_export(file: JsonFile, export: Export) -> Source:
    about = export.about_file(file.text.file) or {}

    def posts(names: Sequence[str] = ()) -> Iterator[Record]:
        own = [key for name in names if name not in export.columns for key in (name, name.partition(".")[0])]
        needed = [*export.cells, *own] if export.cells and names else ()
        is_streamed = export.lists and file.is_object
        items = _streamed_items(file, export, about) if is_streamed else _held_items(file, export, about, needed)
        unknown, example = 0, ""
        for number, item, problem in items:
            try:
                found = tuple(export.posts(item))
            except UnknownTypeError as error:
                unknown, example = unknown + 1, example or f"{str(error)[:100]!r} in {file.unit} {number}"
                continue
            except _ODD_SHAPE:
                found, problem = (item,), problem or _not_a_post(export)
            # A damaged line may have been a post, whatever is left of it.
            for post in (item,) if problem == NOT_AN_OBJECT else found:
                yield number, post, problem
        if unknown and names:  # A sample names no columns.
            _log.warning(
                "Passing over records of %s that have text but are of no known type of post (%d), such as %s.",
                *(file.text, unknown, example),
            )

    def sample() -> Iterator[Json]:
        for _, post, _ in islice(posts(), HEADER_ROWS):
            post.pop(PARENT, None)
            yield post

    names: dict[str, None] = {}
    for post in sample():
        names |= dict.fromkeys(json_rows.new_columns(post, names))
    header = Header(file.text.file, list(names), cache(lambda: json_rows.nested_names(sample())))
    return _with_columns(Source(header, file.format, file.unit, lambda _: iter(())), export, posts, file.text.encoding)


def _cell_columns(source: Source, export: Export) -> dict[str, str]:
    """The file's own spelling of each of the export's cells that it has."""
    return {cell: found[0] for cell in (*export.cells, "text") if (found := source.header.matching(cell))}


def _flat_export(source: Source, export: Export) -> Source:
    def posts(names: Sequence[str]) -> Iterator[Record]:
        cells = _cell_columns(source, export) | {name: name for name in names if name not in export.columns}
        for number, values, problem in source.rows(list(cells.values())):
            post = dict(zip(cells, values, strict=True))
            if problem:
                post = {name: value for name, value in post.items() if value is not ABSENT}
            yield number, post, problem

    return _with_columns(source, export, posts, source.encoding)


def _with_columns(
    source: Source, export: Export, posts: Callable[[Sequence[str]], Iterator[Record]], encoding: str | None
) -> Source:
    """The export's columns come first, and then those of the file's own whose names they leave free."""
    file, taken = source.file, set(map(name_key, export.columns))
    media, prefix, _ = top_of(file, export)
    if not (export.download and export.download.images_from_top):
        media, prefix = file.container, posixpath.dirname(file.name)

    def getter(name: str) -> Callable[[Json], Any]:
        column = export.columns.get(name, name)
        get = json_rows.getter(column) if isinstance(column, str) else column
        return (lambda post: _located(get(post), prefix)) if name == "image" and name in export.columns else get

    def rows(names: Sequence[str]) -> Iterator[Row]:
        getters = list(map(getter, names))
        for number, post, problem in posts(names):
            try:
                values = [get(post) for get in getters]
            except _ODD_SHAPE:
                values = list(map(partial(_or_absent, post), getters))
                if any(
                    value is ABSENT and name in ("text", "labels") for name, value in zip(names, values, strict=True)
                ):
                    problem = problem or _not_a_post(export)
            except InputError as error:
                raise InputError(f"{source.where(number)}: {error}") from None
            yield number, values, problem

    names = [*export.columns, *(name for name in source.header.names if name_key(name) not in taken)]
    header = replace(source.header, names=names)
    return replace(source, header=header, rows=rows, encoding=encoding, export=export.name, media=media)


def _or_absent(post: Json, get: Callable[[Json], Any]) -> Any:
    try:
        return get(post)
    except _ODD_SHAPE:
        return ABSENT


def _located(image: Any, folder: str) -> str | None:
    if not image or not isinstance(image, str):
        return None
    return image if _URL.match(image) else posixpath.normpath(posixpath.join(folder, image.replace("\\", "/")))


def _not_a_post(export: Export) -> str:
    return f"it is not laid out as in a {export.name}"
