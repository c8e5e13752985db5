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

__all__ = ["Entry", "Store", "check_create", "open_store"]

FORMAT_VERSION = 1
COMMAND_PATIENCE = 10.0
"""Seconds for which a command tries a silent store again. Somebody is waiting for it."""
WORKER_PATIENCE = 600.0

_FORMAT = "format.json"


class Format(Spec):
    model_config = ConfigDict(extra="ignore")  # A later format may say more.

    version: int
    id: str


def open_store(url: str, patience: float = COMMAND_PATIENCE) -> Store:
    """Open the store, and make it if it is new."""
    store = S3Store(url, patience) if url.startswith("s3://") else FolderStore(Path(url))
    while not (stored := store.read(_FORMAT, Format)):
        _check_unused(store)
        check_create(store)
        store.create(_FORMAT, Format(version=FORMAT_VERSION, id=uuid.uuid4().hex[:12]).encode())
    if stored.version != FORMAT_VERSION:
        raise InputError(
            f"The store {url} has format {stored.version}, and this pctl reads {FORMAT_VERSION}. Upgrade pctl."
        )
    store.id = stored.id
    return store


def check_create(store: Store) -> None:
    """Refuse a server that ignores `If-None-Match`, on which two workers could both win a task."""
    key = f"probes/{uuid.uuid4().hex}"
    honoured = store.create(key, b"first") and not store.create(key, b"second")
    store.delete(key)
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
