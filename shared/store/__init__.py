"""The store, a folder or an S3 prefix, is the only truth. docs/architecture.md describes what lies where."""

import re
import uuid
from pathlib import Path

from pydantic import ConfigDict

from pctl.shared.errors import InputError
from pctl.shared.spec import Spec
from pctl.shared.store.base import FOLDERS, Entry, Store
from pctl.shared.store.folder import FolderStore
lazy from pctl.shared.store.s3 import S3Store

__all__ = ["Entry", "Store", "check_usable", "open_store"]

FORMAT_VERSION = 1
COMMAND_PATIENCE = 10.0
"""Seconds for which a command tries a server that has yet to answer it. The address may simply be wrong."""
WORKER_PATIENCE = 600.0

_FORMAT = "format.json"


class Format(Spec):
    model_config = ConfigDict(extra="ignore")  # A later format may say more.

    version: int
    id: str


def open_store(url: str, patience: float = COMMAND_PATIENCE) -> Store:
    """Open the store, and make it if it is new."""
    if url.removeprefix("s3://").partition("/")[0].endswith(("--x-s3", "--xa-s3")):
        raise InputError(f"{url} is a directory bucket, which does not list in order. Use a general purpose bucket.")
    store = S3Store(url, patience) if url.startswith("s3://") else FolderStore(Path(url))
    while not (stored := store.read(_FORMAT, Format)):
        _check_unused(store)
        check_usable(store)
        store.create(_FORMAT, Format(version=FORMAT_VERSION, id=uuid.uuid4().hex[:12]).encode())
    if stored.version != FORMAT_VERSION:
        raise InputError(
            f"The store {url} has format {stored.version}, and this pctl reads {FORMAT_VERSION}. Upgrade pctl."
        )
    store.id = stored.id
    return store


def check_usable(store: Store) -> None:
    """Refuse a server on which two workers could both win a task, journals be misread, or deleted texts live on."""
    store.check_deletes()
    name = uuid.uuid4().hex
    keys = [f"probes/{name[:-1]}{digit}" for digit in "2031"]
    honoured = all(store.create(key, b"first") for key in keys) and not store.create(keys[0], b"second")
    listed = [f"probes/{entry.name}" for entry in store.list("probes", after=f"{name[:-1]}0")]
    store.delete(*keys)
    if [key for key in listed if key in keys] != sorted(keys)[1:]:
        raise InputError(f"The store {store.url} does not list what was just written, in order. Use AWS S3 or MinIO.")
    if not honoured:
        raise InputError(
            f"The store {store.url} ignores conditional writes. Use AWS S3, or a MinIO from 2025 or later."
        )


def _check_unused(store: Store) -> None:
    """`gc` deletes what it does not know below these folders, so they must not hold the user's own files."""
    for folder in FOLDERS:
        found = [entry for entry in store.list(folder) if not re.fullmatch("[0-9a-f]{32}", entry.name)]  # Not a probe.
        if found and store.get(_FORMAT) is None:
            raise InputError(f"{store.url} holds {folder}/ but is not a pctl store. Set PCTL_STORE to an empty place.")
