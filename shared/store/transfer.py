"""Copying files into the store, and out of it checked against their hashes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from pctl.shared.errors import DamagedError, naming_full_disk
from pctl.shared.records.files import Stored, describe, hash_file
from pctl.shared.store.base import OnBytes, Store, unwatched


def save(store: Store, paths: Mapping[str, Path], owner: str | None = None, moved: OnBytes = unwatched) -> Stored:
    """Upload the files. A key holds its content's hash, so writing over it can only mend it."""
    stored = describe(paths, owner)
    for name, path in paths.items():
        store.upload(f"files/{stored.owner}/{stored.files[name]}", path, moved)
    return stored


def load(store: Store, stored: Stored, folder: Path, moved: OnBytes = unwatched) -> Path:
    """Download into `folder`, and give the path of what is meant."""
    for name, expected in stored.files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        key = f"files/{stored.owner}/{expected}"
        if not store.download(key, path, moved):
            raise DamagedError(f"{name} is missing from the store ({key}).", stored.owner)
        if hash_file(path) != expected:
            raise DamagedError(f"{name} is damaged in the store: it does not match its hash ({key}).", stored.owner)
    return folder / stored.name


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """For files on their way to or from the store."""
    with naming_full_disk(f"The temporary folder {gettempdir()}", "set TMPDIR elsewhere"), TemporaryDirectory() as name:
        yield Path(name)
