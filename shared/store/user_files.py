"""A user's file or folder, which may be on S3."""

import secrets
from pathlib import Path

from pctl.shared.errors import InputError
lazy from pctl.shared.store.s3 import S3Store


def local_copy(location: str, scratch: Path) -> Path:
    """Its path on this machine. What is on S3 is downloaded into `scratch` first."""
    if location.startswith("s3://"):
        (folder := scratch / secrets.token_hex(8)).mkdir()
        return S3Store(location.rstrip("/"), patience=30).copy_to(folder)
    if not (path := Path(location)).exists():
        raise InputError(f"{location} does not exist. Check the path.")
    return path
