"""Dumps with pictures: pack the pictures, read each pack, and join the texts to each shard's rows."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pctl.scheduler.plans.dumps import dumps_title, open_dumps
from pctl.scheduler.plans.graph import Graph, numbered
from pctl.scheduler.plans.packs import Packer
from pctl.shared import steps
from pctl.shared.params.common import NoParams
from pctl.shared.records.files import Stored
from pctl.shared.records.job import Job, ShardRows
from pctl.shared.records.schemas import PICTURE, ROWS_FILE, SHARD
from pctl.shared.tables.columns import PICTURE_COLUMN, Columns
from pctl.shared.tables.dumps import read_shards
from pctl.shared.tables.formats.source import Source
from pctl.shared.tables.labelled import open_labelled
from pctl.shared.tables.pictures import has_pictures, with_pictures
from pctl.shared.tables.training_pictures import names_pictures

_LABELLED_SHARD_ROWS = 10_000


def plan_ocr(graph: Graph, dumps: Sequence[str], columns: Columns, shard_rows: int) -> Job:
    sources = open_dumps(graph, dumps, columns)
    has_pictures(sources, columns)
    return graph.job("ocr", dumps_title(dumps), texts=tuple(add_reading(graph, sources, columns, shard_rows)))


def plan_labelled_ocr(graph: Graph, files: Sequence[str], columns: Columns) -> Job:
    """Read the pictures of those of a training job's files that have any."""
    sources = [source for file in files for source in open_labelled(graph.local(file), columns)]
    sources = [source for source in sources if names_pictures(source, columns)] or sources
    has_pictures(sources, columns)
    return graph.job("ocr", dumps_title(files), texts=tuple(add_reading(graph, sources, columns, _LABELLED_SHARD_ROWS)))


def add_reading(graph: Graph, sources: Sequence[Source], columns: Columns, shard_rows: int) -> Iterator[ShardRows]:
    with closing(Packer(graph, _store_models(graph, columns.ocr_models))) as packer:
        sources = [with_pictures(source, columns, packer.add) for source in sources]
        tables = read_shards(sources, replace(columns, keep=(*columns.keep, PICTURE_COLUMN)), shard_rows)
        for number, table in enumerate(tables, 1):
            captions = graph.table(table.select(SHARD.names).append_column(PICTURE, table[PICTURE_COLUMN]))
            inputs = {"rows": captions} | numbered("readings", packer.readings())
            rows = graph.add(steps.JOIN_READINGS, NoParams(), inputs, f"shard {number}", ROWS_FILE)
            kept = table.drop_columns([*SHARD.names, PICTURE_COLUMN])
            yield ShardRows(rows=rows, size=table.num_rows, kept=graph.table(kept) if kept.num_columns else None)


def _store_models(graph: Graph, folder: Path | None) -> Stored | None:
    """Only the models and their dictionary go along."""
    if folder is None:
        return None
    paths = (path for path in sorted(folder.iterdir()) if path.suffix.lower() in (".onnx", ".txt"))
    return graph.folder({path.name: path for path in paths if not path.name.startswith(".")})
