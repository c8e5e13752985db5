"""What pctl asks of a store: whole objects under keys, one atomic primitive, and a clock."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from pctl.shared.errors import DamagedError, InputError
from pctl.shared.spec import Spec

_KEY = re.compile(r"\w[\w.@-]*(/\w[\w.@-]*)*", re.ASCII)

FOLDERS = (
    *("jobs", "summaries", "journals", "open"),
    *("results", "attempts", "kept", "packs", "files"),
    *("beats", "workers", "locks", "probes", "models"),
)
"""All that pctl writes to, and so all that `gc` may delete from."""


OnBytes = Callable[[int], None]
"""Told the size of each piece of a file that has been moved."""


def unwatched(size: int) -> None:
    pass


class Entry(NamedTuple):
    name: str
    """The key, less the folder that was listed."""
    modified: float
    size: int


class Store(ABC):
    """Objects appear whole or not at all. Every method raises UnavailableError when the store does not answer."""

    url: str
    id: str
    """Tells this store from others that share a broker or a machine."""

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def upload(self, key: str, path: Path, moved: OnBytes = unwatched) -> None: ...

    @abstractmethod
    def download(self, key: str, path: Path, moved: OnBytes = unwatched) -> bool:
        """False if there is no such object. A failure to write `path` is an OSError, as the store is not at fault."""

    @abstractmethod
    def delete(self, *keys: str) -> None: ...

    @abstractmethod
    def list(self, folder: str, after: str = "") -> list[Entry]:
        """Everything below `folder` whose name sorts after `after`, in that order."""

    @abstractmethod
    def now(self) -> float:
        """The time by the clock that sets `Entry.modified`, to within a second. A worker's own may be wrong."""

    @abstractmethod
    def abort_uploads(self, before: float) -> None:
        """Remove what is left of writes that began before that time and never finished."""

    @abstractmethod
    def check_deletes(self) -> None:
        """Raise InputError if what is deleted would be kept for ever."""

    @abstractmethod
    def _put_if_absent(self, key: str, data: bytes) -> bool: ...

    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key is taken, and say whether it now holds `data`.

        A write whose reply was lost is sent again and collides with itself, hence the comparison. So racers who need
        one winner put something of their own into `data`.
        """
        return self._put_if_absent(key, data) or self.get(key) == data

    def read[R: Spec](self, key: str, kind: type[R]) -> R | None:
        data = self.get(key)
        try:
            return None if data is None else kind.model_validate_json(data)
        except ValidationError:
            raise DamagedError(f"{self.url}/{key} is damaged, or was written by a later version of pctl.") from None

    def read_if_intact[R: Spec](self, key: str, kind: type[R]) -> R | None:
        """For a record that can be done without."""
        with suppress(DamagedError):
            return self.read(key, kind)
        return None


def inside(key: str) -> str:
    """`key`, if it cannot reach outside the store."""
    if not _KEY.fullmatch(key):
        raise InputError(f"{key!r} is not a name that the store can hold.")
    return key
