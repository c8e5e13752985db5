"""The user's files for a training job, read and checked, with the dev texts kept out of all the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from pctl.scheduler.plans.graph import Graph, printable
from pctl.shared.datasets import written
from pctl.shared.datasets.held_out import originals, without, without_descendants
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.records.files import files_in, hash_file
from pctl.shared.records.model import DataFile
from pctl.shared.records.schemas import TRAINING
from pctl.shared.spans.words import Span
from pctl.shared.spec import canonical, digest
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.labelled import (
    RowsAndSpans,
    read_extra,
    read_training,
    read_training_with_spans,
    read_unlabelled,
)
from pctl.shared.tables.training_pictures import without_ocr_rows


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
    spans: dict[str, list[Span]]
    """Of the training and extra rows that have any, by their text."""
    corpus: pa.Table = field(default_factory=TRAINING.empty_table)
    """The built-in corpus, if the job uses it."""
    left_out: dict[int, str]
    """The ids of the training rows that are dev rows too, by their place among the original training rows."""


def read_data(graph: Graph, given: DataFiles, labels: LabelSet) -> Data:
    lineage = []

    def read(role: str, locations: Sequence[str], reader: Callable[[Path], pa.Table]) -> pa.Table:
        tables = [TRAINING.empty_table()]
        for path in map(graph.local, locations):
            tables.append(table := reader(path))
            lineage.append(DataFile(role=role, name=printable(path.name), rows=table.num_rows, digest=_digest(path)))
        return pa.concat_tables(tables)

    spans: dict[str, list[Span]] = {}

    def keeping_spans(found: RowsAndSpans) -> pa.Table:
        pairs = zip(found.rows["text"].to_pylist(), found.spans, strict=True)
        spans.update((text, of_text) for text, of_text in pairs if of_text and text not in spans)
        return found.rows

    labelled = partial(read_training, labels=labels, columns=given.columns)
    train = partial(read_training_with_spans, labels=labels, columns=given.columns)
    dev = read("dev", given.dev, lambda path: without_ocr_rows(labelled(path)))
    extra = partial(read_extra, labels=labels, columns=given.columns, mapping=given.extra_labels)
    tables = {
        "train": read("train", given.train, lambda path: keeping_spans(train(path))),
        "validation": read("validation", given.validation, lambda path: without_ocr_rows(labelled(path))),
        "extra": read("extra", given.extra, lambda path: keeping_spans(extra(path))),
        "unlabelled": read("unlabelled", given.unlabelled, partial(read_unlabelled, columns=given.columns)),
    }
    kept = {role: _without_dev(graph, role, tables, dev) for role in tables}
    return Data(dev=dev, **kept, files=tuple(lineage), spans=spans, left_out=_left_out(tables["train"], kept["train"]))


def with_corpus(data: Data) -> Data:
    rows, spans = written.written_corpus()
    file = DataFile(role="corpus", name="built in, model-written", rows=rows.num_rows, digest=hash_file(written.FILE))
    return replace(data, corpus=without(rows, data.dev), spans=spans | data.spans, files=(*data.files, file))


def _digest(path: Path) -> str:
    return (
        digest(canonical({name: hash_file(file) for name, file in files_in(path).items()}))
        if path.is_dir()
        else hash_file(path)
    )


def _without_dev(graph: Graph, role: str, tables: Mapping[str, pa.Table], dev: pa.Table) -> pa.Table:
    rows = tables[role]
    kept = without_descendants(rows, dev, [table for other, table in tables.items() if other != "unlabelled"])
    if rows and not kept and role != "unlabelled":
        raise InputError(f"Every --{role} row is in --dev too, so none is left to learn from. Give other dev rows.")
    if left_out := rows.num_rows - kept.num_rows:
        graph.notes.append(
            f"Left out {left_out:,} of the {rows.num_rows:,} --{role} rows: their text, or their source's, is in --dev."
        )
    return kept


def _left_out(rows: pa.Table, kept: pa.Table) -> dict[int, str]:
    texts, given = set(originals(kept)["text"].to_pylist()), originals(rows).select(["id", "text"]).to_pylist()
    return {place: row["id"] for place, row in enumerate(given) if row["text"] not in texts}
