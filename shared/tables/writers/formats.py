"""Writing tables in the format that the file's name asks for. A file appears whole or not at all."""

import codecs
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pctl.shared.errors import InputError
from pctl.shared.tables.cells import FORMULA
from pctl.shared.tables.columns import name_key

Writer = Callable[[Iterator[pa.Table], BinaryIO], None]

_quote = json.JSONEncoder(ensure_ascii=False).encode
# JSON allows these in a string, but many programs end a line at them.
_LINE_BREAKS = ("\x85", "\u2028", "\u2029")


def write_tables(tables: Iterable[pa.Table], out: Path) -> None:
    """There must be at least one table. Columns are strings, lists of strings, or a struct of probabilities."""
    writer = writer_for(out)
    with whole_or_nothing(out) as file:
        writer(iter(tables), file)


def writer_for(out: Path) -> Writer:
    writers: dict[str, Writer] = {
        ".jsonl": _write_json_lines,
        ".json": _write_json_array,
        ".csv": partial(_write_delimited, separator=","),
        ".tsv": partial(_write_delimited, separator="\t"),
        ".parquet": _write_parquet,
    }
    if out.suffix.lower() not in writers:
        raise InputError(
            f"pctl cannot write a file named {out}. End it in one of {', '.join(writers)}. Excel opens .csv."
        )
    return writers[out.suffix.lower()]


@contextmanager
def whole_or_nothing(out: Path) -> Iterator[BinaryIO]:
    target = out.resolve()
    draft = target.with_name(f".pctl-{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{out} could not be written ({error}). Make room, or choose another place.") from error
    finally:
        draft.unlink(missing_ok=True)


def _write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    first = next(tables)
    with pq.ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_delimited(tables: Iterator[pa.Table], file: BinaryIO, separator: str) -> None:
    # Without the mark, Excel reads UTF-8 as the local code page.
    file.write(codecs.BOM_UTF8)
    for at, table in enumerate(tables):
        names, columns = [], []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_struct(column.type):
                names += _free_names(column.type.names, table.drop_columns(name).column_names)
                columns += column.flatten()
            else:
                names.append(name)
                columns.append(_neutralised(pc.binary_join(column, "; ") if pa.types.is_list(column.type) else column))
        flat = pa.table(columns, names=_neutralised(pa.array(names)).to_pylist())
        pyarrow.csv.write_csv(flat, file, pyarrow.csv.WriteOptions(include_header=at == 0, delimiter=separator))


def _free_names(labels: list[str], others: list[str]) -> list[str]:
    """The column of a label such as `id` or `Status`, whose name another column has, gets `score_` before it."""
    in_use, taken = set(map(name_key, others)), {*map(name_key, others), *map(name_key, labels)}
    names = []
    for name in labels:
        if name_key(name) in in_use:
            while name_key(name) in taken:
                name = f"score_{name}"
            taken.add(name_key(name))
        names.append(name)
    return names


def _neutralised(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, f"^({FORMULA})", r"'\1", max_replacements=1)


def _write_json_lines(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    for table in tables:
        if table.num_rows:
            file.writelines([_json_objects(table, "\n"), b"\n"])


def _write_json_array(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    file.write(b"[")
    for at, table in enumerate(table for table in tables if table.num_rows):
        file.writelines([b",\n" if at else b"\n", _json_objects(table, ",\n")])
    file.write(b"\n]\n")


def _json_objects(table: pa.Table, between: str) -> pa.Buffer:
    """Whole columns are put together at once: 2.2 times as fast as pydantic on each row, and 4.8 times `json`."""
    objects = _json(table.to_struct_array().combine_chunks())
    return pc.binary_join(pa.ListArray.from_arrays([0, len(objects)], objects), between)[0].as_buffer()


def _json(column: pa.Array) -> pa.Array:
    if pa.types.is_struct(column.type):
        parts = []
        for at, (name, field) in enumerate(zip(column.type.names, column.flatten(), strict=True)):
            parts += [f"{', ' if at else '{'}{_quote(name)}: ", _json(field)]
        return pc.binary_join_element_wise(*parts, "}", "").fill_null("{}")
    if pa.types.is_list(column.type):
        items = pa.ListArray.from_arrays(column.offsets, _json(column.values))
        return pc.binary_join_element_wise("[", pc.binary_join(items, ", "), "]", "")
    if pa.types.is_floating(column.type):
        return _six_decimals(column)
    distinct = column.dictionary_encode()
    quoted = pa.array(list(map(_quote, distinct.dictionary.to_pylist())), pa.string())
    for character in _LINE_BREAKS:
        quoted = pc.replace_substring(quoted, character, json.dumps(character)[1:-1])
    return quoted.take(distinct.indices).fill_null("null")


def _six_decimals(probabilities: pa.Array) -> pa.Array:
    """Each is looked up as two halves of four characters, because formatting floats would take half of all the time."""
    millionths = np.rint(probabilities.fill_null(0).to_numpy() * 1e6).astype(np.int32)
    heads, tails = _halves()
    digits = np.column_stack([heads[millionths // 10_000], tails[millionths % 10_000]])
    offsets = np.arange(len(digits) + 1, dtype=np.int32) * 8
    valid = probabilities.is_valid().buffers()[1]
    return pa.StringArray.from_buffers(len(digits), pa.py_buffer(offsets), pa.py_buffer(digits), valid)


@cache
def _halves() -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    heads = "".join(f"{hundredths / 100:.2f}" for hundredths in range(101))
    tails = "".join(f"{rest:04}" for rest in range(10_000))
    return np.frombuffer(heads.encode(), np.uint32), np.frombuffer(tails.encode(), np.uint32)
