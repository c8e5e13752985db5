"""JSON as a table: JSON Lines, an array of any size, or an array that lies deeper. Columns may be dotted paths."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, islice, pairwise
from typing import Any, TypedDict

lazy import msgspec

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.cells import WrittenFloat
from pctl.shared.tables.columns import Columns, Header, is_usual, name_key
from pctl.shared.tables.formats.json_stream import REMARK, Cursor, Keys, decode, has_many_brackets, is_too_deep
from pctl.shared.tables.formats.source import ABSENT, Row, Source
from pctl.shared.tables.formats.text import NOT_UTF8, TextFile, has_bad_bytes

type Json = dict[str, Any]
Record = tuple[int, Json, str | None]
"""A row's number, its object, and why it is damaged, if it is."""

HEADER_ROWS = 1000
"""The keys of this many rows are a file's columns."""
NOT_AN_OBJECT = "it is not one whole JSON object"
_LEADING_ID = re.compile(r'\s*\{\s*"(\w+)"\s*:\s*(?:"([^"\\]*)"|(\d+))\s*,')


@dataclass(frozen=True)
class JsonFile:
    text: TextFile
    has_lines: bool
    """Each line is a record, so a damaged line costs no other."""

    @property
    def format(self) -> str:
        return "JSON Lines" if self.has_lines else "JSON"

    @property
    def unit(self) -> str:
        return "line" if self.has_lines else "row"

    @cached_property
    def is_object(self) -> bool:
        """Whether it is one object, or several in a row, any of which may be too large to hold."""
        with self.text.open() as stream:
            return not self.has_lines and Cursor(stream, self.text).peek() == "{"

    def records(self, needed: Collection[str] = ()) -> Iterator[Record]:
        """The objects at the top. Arrays or objects that follow one another count as one.

        If `needed` names some keys, an object may lack its others.
        """
        if self.has_lines:
            yield from _line_records(self.text, needed)
            return
        with self.text.open() as stream:
            cursor = Cursor(stream, self.text)
            yield from _numbered(_top_values(cursor, self.text), cursor)

    def lists(self, paths: Collection[Keys] | None) -> Iterator[tuple[Keys, Json, Iterator[Record]]]:
        """For a file that `is_object`, what `Cursor.lists` finds. An object with none comes whole, under no path."""
        with self.text.open() as stream:
            cursor, number = Cursor(stream, self.text), 0

            def numbered(items: Iterator[Any]) -> Iterator[Record]:
                nonlocal number
                for record in _numbered(items, cursor, number + 1):
                    number = record[0]
                    yield record

            while character := cursor.peek():
                top: Json = {}
                has_none = True
                if character != "{":
                    yield (), top, numbered(iter([cursor.value()]))
                    continue
                for found in cursor.lists(paths, top):
                    has_none = False
                    yield found.path, found.parent, numbered(found.items)
                if has_none:
                    yield (), top, numbered(iter([top]))

    def whole_parents(self, paths: Collection[Keys]) -> Iterator[Json]:
        """The objects that `lists` gives, but with the keys that follow their arrays too."""
        parents = (parent for _, parent, _ in self.lists(paths))
        return (parent for parent, _ in pairwise(chain(parents, [{}])))

    def records_at(self, path: Keys) -> Iterator[Record]:
        """The items of the arrays at `path`. Each is given under that path, as if it were the only one."""

        def nested(item: Json) -> Json:
            for key in reversed(path):
                item = {key: item}
            return item

        if self.is_object:
            for found, parent, records in self.lists([path]):
                beside = parent if len(path) == 1 else {}
                if found:
                    yield from ((number, beside | nested(item), problem) for number, item, problem in records)
            return
        for number, record, problem in self.records():
            for item in [{}] if problem else items_at(record, path):
                is_row = isinstance(item, dict)
                yield number, record | nested(item if is_row else {}), problem if is_row else NOT_AN_OBJECT


def open_json(file: JsonFile, columns: Columns) -> Source:
    """The rows are the objects at the top, unless the text lies in an array below them."""
    keys = tuple((columns.text or "").replace("[]", "").split("."))
    for length in range(len(keys) - 1, 0, -1):
        if not keys[length].isdigit() and _has_array(file, keys[:length]):
            return _inner_source(file, keys[:length], is_named=True)
    if file.is_object and (path := _array_with_text(file, columns)):
        return _inner_source(file, path)
    return _source(file, file.records)


def _has_array(file: JsonFile, path: Keys) -> bool:
    if file.is_object:
        return any(found for found, _, _ in islice(file.lists([path]), HEADER_ROWS))
    tops = (record for _, record, _ in islice(file.records(), HEADER_ROWS))
    return any(isinstance(value, list) for top in tops for value in _values_at(top, path))


def _array_with_text(file: JsonFile, columns: Columns) -> Keys | None:
    """For an object that only wraps the rows, as `{"data": [...]}` does."""
    with_text: dict[Keys, None] = {}
    tops: list[Json] = []
    for path, parent, records in islice(file.lists(None), HEADER_ROWS):
        sample = [record for _, record, _ in islice(records, HEADER_ROWS)]
        tops += [parent] if len(path) <= 1 else []
        if path and _has_text(sample, columns):
            with_text[path] = None
    # Objects in a row that each have a text are the rows themselves.
    are_rows = len(set(map(id, tops))) > 1 or file.text.file.suffix in (".jsonl", ".ndjson")
    if _has_text(tops, columns) and (are_rows or columns.text or not with_text):
        return None
    if len(with_text) > 1 or (with_text and _has_text(tops, columns)):
        listed = ", ".join(repr(".".join(path)) for path in islice(with_text, 10))
        raise InputError(
            f"{file.text} has texts in several places, such as under {listed}. "
            f"Choose one with a path, as in --text-column {'.'.join(next(iter(with_text)))}.{columns.text or 'text'}."
        )
    return next(iter(with_text), None)


def _has_text(records: list[Json], columns: Columns) -> bool:
    names = nested_names(records) if columns.text else []
    names += (key for record in records for key, value in record.items() if not isinstance(value, dict | list))
    return "text" in columns.roles(set(names))


def _inner_source(file: JsonFile, path: Keys, *, is_named: bool = False) -> Source:
    """The items' keys are columns, both as they are and with the array's path before them.

    An item may have a key with which that path starts. If the user named the path, it must still lead to the item.
    """

    def records() -> Iterator[Record]:
        for number, record, problem in file.records_at(path):
            item = value_at(record, path)
            # A page's own `id` or `text` must not stand in for that of an item.
            outer = {key: value for key, value in record.items() if key == path[0] or not is_usual(key)}
            row = outer | item
            if path[0] in item:
                own, around = item[path[0]], record[path[0]]
                if isinstance(own, dict):
                    row[path[0]] = own | around
                elif is_named:
                    row[path[0]] = around
            yield number, row, problem

    return _source(file, records)


def _source(file: JsonFile, records: Callable[[], Iterator[Record]]) -> Source:
    def rows(names: Sequence[str]) -> Iterator[Row]:
        getters = [getter(name) for name in names]
        are_keys = set(names) <= set(columns)
        for number, record, problem in records():
            try:
                values = [record[name] for name in names] if are_keys else [get(record) for get in getters]
            except KeyError:
                values = [get(record) for get in getters]
            yield number, values, problem

    columns: dict[str, None] = {}
    first_problem = ""
    for number, record, problem in islice(records(), HEADER_ROWS):
        if problem is None or problem == NOT_UTF8:
            columns |= dict.fromkeys(new_columns(record, columns))
        first_problem = first_problem or (f": {file.unit} {number} is damaged, as {problem}" if problem else "")
    if not columns:
        raise InputError(
            f"{file.text} has no readable rows{first_problem}. Each row must be an object with its text in it."
        )
    paths = cache(lambda: nested_names(record for _, record, _ in islice(records(), HEADER_ROWS)))
    return Source(
        Header(file.text.file, list(columns), paths), file.format, file.unit, rows, encoding=file.text.encoding
    )


def new_columns(record: Json, columns: Collection[str]) -> list[str]:
    """`Text` in one row and `text` in another are one column."""
    if not (new := [key for key in record if key not in columns]):
        return []
    known = set(map(name_key, columns))
    return [key for key in new if name_key(key) not in known]


def nested_names(records: Iterable[Json]) -> list[str]:
    """The dotted paths below the top. Of an array, only the first item is looked at, under its index."""
    names: dict[str, None] = {}

    def add(value: Any, path: str) -> None:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            if path:
                names[f"{path}{key}"] = None
            if isinstance(inner, dict | list):
                add(inner, f"{path}{key}.")

    for record in records:
        add(record, "")
    return list(names)


def getter(name: str) -> Callable[[Json], Any]:
    """What gives a record's value under a key, under that key spelled another way, or at a dotted path."""
    keys = tuple(name.split("."))

    def get(record: Json) -> Any:
        if name in record:
            return record[name]
        if len(keys) > 1:
            return value_at(record, keys)
        return next((value for key, value in record.items() if name_key(key) == name_key(name)), ABSENT)

    return get


def value_at(value: Any, keys: Keys, missing: Any = ABSENT) -> Any:
    try:
        for key in keys:
            value = value[int(key)] if type(value) is list else value[key]
    except LookupError, TypeError, ValueError:
        return missing
    return value


def _values_at(value: Any, keys: Keys) -> list[Any]:
    """Arrays on the way stand for all their items."""
    if not keys:
        return [value]
    parents = value if isinstance(value, list) else [value]
    children = (parent[keys[0]] for parent in parents if isinstance(parent, dict) and keys[0] in parent)
    return [found for child in children for found in _values_at(child, keys[1:])]


def items_at(record: Json, path: Keys) -> list[Any]:
    values = (value for value in _values_at(record, path) if value is not None)
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _partial_decoder(needed: Collection[str]) -> Callable[[str], Json | None]:
    """msgspec skips the keys that are not needed, and a Reddit post has a hundred. An odd line gives None."""
    shape = TypedDict("shape", dict.fromkeys(needed, Any), total=False)  # type: ignore[misc]
    decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(shape, float_hook=WrittenFloat)

    def decode_needed(line: str) -> Json | None:
        try:
            return None if has_many_brackets(line) else decoder.decode(line)
        except ValueError:
            return None

    return decode_needed


def _line_records(text: TextFile, needed: Collection[str]) -> Iterator[Record]:
    decode_needed = _partial_decoder(needed) if needed else None
    for number, line in text.lines():
        if decode_needed and (record := decode_needed(line)):
            yield number, record, None
            continue
        # Files that were joined with `cat` have a byte-order mark at each seam, and a crash leaves zero bytes.
        if not (line := line.lstrip("\ufeff\0").strip()):
            continue
        try:
            record, end = decode(line)
        except ValueError:
            record, end = None, 0
        except RecursionError:
            raise limits.too_deep(text, number) from None
        if len(line) > 2 * limits.NESTING and is_too_deep(record, line):
            raise limits.too_deep(text, number)
        if isinstance(record, dict) and line[end:] in ("", ","):
            yield number, record, NOT_UTF8 if has_bad_bytes(line) else None
        elif not re.fullmatch(REMARK, line + "\n"):
            start = _LEADING_ID.match(line)
            yield number, {start[1]: start[2] or start[3]} if start else {}, NOT_AN_OBJECT


def _top_values(cursor: Cursor, name: object, depth: int = 0) -> Iterator[Any]:
    """The items of arrays within arrays count too, as where each page of an API's replies was appended to a list."""
    if depth > limits.NESTING:
        raise limits.too_deep(name, cursor.line())
    for _ in cursor.steps() if depth else iter(cursor.peek, ""):
        if cursor.peek() != "[":
            yield cursor.value()
        elif cursor.starts_with_array():
            yield from _top_values(cursor, name, depth + 1)
        else:
            yield from cursor.items()


def _numbered(values: Iterator[Any], cursor: Cursor, start: int = 1) -> Iterator[Record]:
    for number, value in enumerate(values, start):
        if type(value) is dict:
            yield number, value, NOT_UTF8 if cursor.has_bad_bytes else None
        else:
            yield number, {}, NOT_AN_OBJECT
