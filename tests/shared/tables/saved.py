"""Saving files as people have them, and reading them back."""

import io
import json
import tarfile
import zipfile

from pctl.shared.tables.columns import Columns
from pctl.shared.tables.dumps import read_dump


def as_bytes(content):
    if isinstance(content, dict | list):
        content = json.dumps(content, indent=1)
    return content.encode() if isinstance(content, str) else content


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, as_bytes(content))
    return packed.getvalue()


def tarred(files, compression="gz"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data := as_bytes(content))
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


def rows_of(paths, shard_rows=2, **columns):
    shards = read_dump(paths, Columns(**columns), shard_rows)
    return [tuple(row.values()) for shard in shards for row in shard.to_pylist()]


def texts(rows):
    return [row[1] for row in rows]
