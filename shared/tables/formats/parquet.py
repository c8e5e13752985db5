"""Parquet. Only the columns asked for are read, so a column of images costs nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pctl.shared.tables.columns import Header
from pctl.shared.tables.formats.source import Row, Source
from pctl.shared.tables.formats.text import open_bytes


def open_parquet(path: Path) -> Source:
    def rows(names: Sequence[str]) -> Iterator[Row]:
        number = 0
        with open_bytes(path) as file:
            # Without a buffer a whole row group is read at once, and one group may be the whole file.
            parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            for batch in parquet.iter_batches(1024, columns=list(dict.fromkeys(names)), use_threads=False):
                for values in zip(*(_values(batch[name]) for name in names), strict=True):
                    number += 1
                    yield number, list(values), None

    with open_bytes(path) as file:
        return Source(Header(path, pq.read_schema(file).names), "row", rows)


def _values(column: pa.Array) -> list[Any]:
    # Python's own times cannot hold the nanoseconds that pandas writes.
    return list((column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist())
