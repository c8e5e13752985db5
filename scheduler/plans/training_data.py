"""The user's files for a training job, read and checked, with the dev texts kept out of all the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from pctl.scheduler.plans.graph import Graph, printable
from pctl.shared.datasets.held_out import without
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.records.files import hash_file
from pctl.shared.records.model import DataFile
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.labelled import read_extra, read_training, read_unlabelled
from pctl.shared.tables.schemas import TRAINING


@dataclass(frozen=True, kw_only=True)
class DataFiles:
    train: Sequence[str] = ()
    dev: Sequence[str] = ()
    validation: Sequence[str] = ()
    extra: Sequence[str] = ()
    unlabelled: Sequence[str] = ()
    extra_labels: Path | None = None
    columns: Columns


@dataclass(frozen=True, kw_only=True)
class Data:
    train: pa.Table
    dev: pa.Table
    validation: pa.Table
    extra: pa.Table
    unlabelled: pa.Table
    files: tuple[DataFile, ...]


def read_data(graph: Graph, given: DataFiles, labels: LabelSet) -> Data:
    lineage = []

    def read(role: str, locations: Sequence[str], reader: Callable[[Path], pa.Table]) -> pa.Table:
        tables = [TRAINING.empty_table()]
        for path in map(graph.local, locations):
            if path.is_dir():
                raise InputError(f"--{role} {path} is a folder. Name its files.")
            tables.append(table := reader(path))
            lineage.append(DataFile(role=role, name=printable(path.name), rows=table.num_rows, digest=hash_file(path)))
        return pa.concat_tables(tables)

    def read_without_dev(role: str, locations: Sequence[str], reader: Callable[[Path], pa.Table]) -> pa.Table:
        kept = without(rows := read(role, locations, reader), dev)
        if rows and not kept and role != "unlabelled":
            raise InputError(f"Every --{role} row is in --dev too, so none is left to learn from. Give other dev rows.")
        if left_out := rows.num_rows - kept.num_rows:
            graph.notes.append(f"Left out {left_out:,} of the {rows.num_rows:,} --{role} rows: their text is in --dev.")
        return kept

    labelled = partial(read_training, labels=labels, columns=given.columns)
    dev = read("dev", given.dev, labelled)
    extra = partial(read_extra, labels=labels, columns=given.columns, mapping=given.extra_labels)
    return Data(
        dev=dev,
        train=read_without_dev("train", given.train, labelled),
        validation=read_without_dev("validation", given.validation, labelled),
        extra=read_without_dev("extra", given.extra, extra),
        unlabelled=read_without_dev("unlabelled", given.unlabelled, partial(read_unlabelled, columns=given.columns)),
        files=tuple(lineage),
    )
