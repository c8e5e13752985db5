"""JSON of any size, read with one block in memory.

The standard library parses each value, and this module only steps through the arrays and objects that are too large
for that. Its parser takes half an emoji and a raw control character as text, hands over a number as it was written,
and builds an object in half the time that ijson takes.
"""

import json
import re
from collections import deque
from collections.abc import Collection, Iterator
from typing import IO, Any, NamedTuple

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.cells import WrittenFloat
from pctl.shared.tables.formats.text import has_bad_bytes

REMARK = r"(?://[^\[\]\n]*\n|```\w*(?:\s|\Z))"
"""A comment, or the code fence that comes along when JSON is copied from a page."""
ASSIGNMENT = r"window\.YTD\.(\w+)\.part\d+\s*="
"""What stands before the JSON in the files of X's archive."""

decode = json.JSONDecoder(parse_float=WrittenFloat, strict=False).raw_decode

_BLOCK = 1 << 20
_SHORT = 1 << 21
_MOST_KEYS = 100_000
_LOOKAHEAD = 1 << 12
_FILLER = re.compile(rf"(?:[\s,:;\ufeff]+|{REMARK}|{ASSIGNMENT})*+")
_BETWEEN_OBJECTS = re.compile(r"[ \n\r\t,]*+(?=\{)")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|\\)")

Keys = tuple[str, ...]


class Found(NamedTuple):
    path: Keys
    parent: dict[str, Any]
    """The object that has the array. The keys that follow the array are added once it has been read."""
    items: Iterator[Any]


class Cursor:
    """A place in a stream of JSON. Commas and colons are skipped and not checked, as they carry no meaning."""

    def __init__(self, stream: IO[str], name: object) -> None:
        self._stream, self._name = stream, name
        self._block, self._at, self._lines_before, self._has_more = "", 0, 1, True
        self._block_has_bad_bytes = False
        self.has_bad_bytes = False
        """Of the value that was read last."""

    def line(self, at: int | None = None) -> int:
        return self._lines_before + self._block.count("\n", 0, self._at if at is None else at)

    def peek(self) -> str:
        """The first character of the next value or closing bracket, or nothing at the end."""
        while True:
            end = _FILLER.match(self._block, self._at).end()  # type: ignore[union-attr]
            if not self._has_more or len(self._block) - end > _LOOKAHEAD:
                self._at = end
                return self._block[end : end + 1]
            # A remark may be cut by the end of the block, so only whole lines are let go.
            self._at = max(self._at, self._block.rfind("\n", self._at, end), end - _LOOKAHEAD)
            self._read_more()

    def value(self) -> Any:
        """The value at the cursor, whole. `peek` comes first."""
        while True:
            try:
                value, end = decode(self._block, self._at)
            except RecursionError:
                raise limits.too_deep(self._name, self.line()) from None
            except ValueError as error:
                self._recover(error)
                continue
            if end - self._at > 2 * limits.NESTING or self._block_has_bad_bytes:
                self._check(value, self._block[self._at : end])
            self._at = end
            return value

    def items(self) -> Iterator[Any]:
        """The values of the array at the cursor."""
        self._at += 1
        while True:
            if between := _BETWEEN_OBJECTS.match(self._block, self._at):
                self._at = between.end()
            elif self._closes("]"):
                return
            yield self.value()

    def steps(self) -> Iterator[None]:
        """Stops at each value of the array at the cursor. The caller reads it."""
        self._at += 1
        while not self._closes("]"):
            yield

    def starts_with_array(self) -> bool:
        """Whether the first value of the array at the cursor is an array too."""
        return self._block[self._at + 1 : self._at + _LOOKAHEAD].lstrip().startswith("[")

    def lists(self, paths: Collection[Keys] | None, parent: dict[str, Any], keys: Keys = ()) -> Iterator[Found]:
        """The arrays at `paths` within the object at the cursor, or all that lie in no other array if that is None.

        `parent` receives the object's other values as they are read, but for arrays that are too long to hold.
        """
        if len(keys) > limits.NESTING:
            raise limits.too_deep(self._name, self.line())
        for key in self._keys():
            path, character = (*keys, key), self.peek()
            if len(parent) > _MOST_KEYS:
                raise InputError(
                    f"{self._name}, line {self.line()}: an object passes the limit of {_MOST_KEYS:,} keys. "
                    "Export its rows as an array, or as JSON Lines."
                )
            leads_on = paths is None or any(wanted[: len(path)] == path for wanted in paths)
            if character == "[" and (paths is None or path in paths):
                yield Found(path, parent, items := self.items())
                deque(items, 0)
            elif character not in ("[", "{") or (not leads_on and self._is_short()):
                parent[key] = self.value()
            elif character == "{":
                parent[key] = {}
                yield from self.lists(paths, parent[key], path)
            elif leads_on:
                yield from self._lists_in_array(paths, path)
            else:
                deque(self.items(), 0)

    def _lists_in_array(self, paths: Collection[Keys] | None, keys: Keys) -> Iterator[Found]:
        for _ in self.steps():
            if self.peek() == "{":
                yield from self.lists(paths, {}, keys)
            else:
                self.value()

    def _keys(self) -> Iterator[str]:
        """The keys of the object at the cursor. The caller reads each one's value."""
        self._at += 1
        while not self._closes("}"):
            if self.peek() != '"':
                raise self._broken(self._at)
            key = self.value()
            self.peek()
            yield key

    def _is_short(self) -> bool:
        """Whether the value at the cursor is short enough to be read whole."""
        while True:
            try:
                decode(self._block, self._at)
            except ValueError, RecursionError:
                if not self._has_more or len(self._block) - self._at > _SHORT:
                    return False
                self._read_more()
            else:
                return True

    def _closes(self, bracket: str) -> bool:
        if not (character := self.peek()):
            raise InputError(f"{self._name} ends before its JSON does, so rows may be missing. Export it again.")
        self._at += character == bracket
        return character == bracket

    def _check(self, value: Any, written: str) -> None:
        if len(written) > limits.ROW_CHARACTERS:
            raise limits.row_too_long(self._name, self.line())
        if is_too_deep(value, written):
            raise limits.too_deep(self._name, self.line())
        self.has_bad_bytes = self._block_has_bad_bytes and has_bad_bytes(written)

    def _recover(self, error: ValueError) -> None:
        stopped = getattr(error, "pos", self._at)
        # A cut shows at the start of its string, or within a word or an escape of the block's end.
        if self._has_more and (str(error).startswith("Unterminated string") or stopped > len(self._block) - 16):
            if len(self._block) - self._at > limits.ROW_CHARACTERS:
                raise limits.row_too_long(self._name, self.line())
            self._read_more()
        elif (escape := _ESCAPE.match(self._block, stopped)) and escape[1]:
            # Some versions of Telegram write control characters as \x01, which JSON does not allow.
            rest = _ESCAPE.sub(lambda found: rf"\u00{found[1]}" if found[1] else found[0], self._block[stopped:])
            self._block = self._block[:stopped] + rest
        else:
            raise self._broken(stopped)

    def _read_more(self) -> None:
        self._lines_before, rest = self.line(), self._block[self._at :]
        # Doubling keeps a long row from being parsed once for every block of it.
        addition = self._stream.read(max(_BLOCK, len(rest)))
        self._block, self._at, self._has_more = rest + addition, 0, bool(addition)
        self._block_has_bad_bytes, self.has_bad_bytes = has_bad_bytes(self._block), False

    def _broken(self, at: int) -> InputError:
        return InputError(
            f"{self._name}, line {self.line(at)}: the JSON is broken or cut off, so its rows cannot be told apart. "
            "Mend it, or export it as JSON Lines."
        )


def has_many_brackets(written: str) -> bool:
    """Whether it has enough to pass the limit on nesting."""
    return len(written) > 2 * limits.NESTING and written.count("[") + written.count("{") > limits.NESTING


def is_too_deep(value: Any, written: str) -> bool:
    if not has_many_brackets(written):
        return False
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.NESTING):
        inside = [part.values() if type(part) is dict else part for part in level]
        level = [item for items in inside for item in items if type(item) is dict or type(item) is list]
        if not level:
            return False
    return True
