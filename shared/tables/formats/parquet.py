"""Parquet. Only the columns asked for are read, so a column of images costs nothing."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
lazy import pyarrow.compute as pc

from pctl.shared.tables.columns import Header
from pctl.shared.tables.containers.files import File
from pctl.shared.tables.formats.source import Row, Source


def open_parquet(file: File) -> Source:
    def rows(names: Sequence[str]) -> Iterator[Row]:
        number = 0
        with file.open_seekable() as stream:
            # Without a buffer a whole row group is read at once, and one group may be the whole file.
            parquet = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            for batch in parquet.iter_batches(1024, columns=list(dict.fromkeys(names)), use_threads=False):
                for values in zip(*(_values(_column(batch, name)) for name in names), strict=True):
                    number += 1
                    yield number, list(values), None

    with file.open_seekable() as stream:
        table = pq.read_schema(stream).empty_table()
    columns = table.column_names
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    paths = [name for name in table.column_names if name not in columns]
    return Source(Header(file, columns, lambda: paths), "Parquet", "row", rows)


def _column(batch: pa.RecordBatch, name: str) -> pa.Array:
    if name in batch.column_names:
        return batch[name]
    top, *keys = name.split(".")
    return pc.struct_field(batch[top], keys)


def _values(column: pa.Array) -> list[Any]:
    # Python's own times cannot hold the nanoseconds that pandas writes.
    return list((column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist())
