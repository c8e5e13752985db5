"""`pctl inspect`."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import click

from pctl.cli import context as shared
from pctl.cli.context import example
from pctl.cli.terminal import console, print_json, say, table
from pctl.shared.pictures import joined_row
from pctl.shared.plain_text import plain
from pctl.shared.records.schemas import OCR_TEXT, UNREADABLE
from pctl.shared.spec import digest
from pctl.shared.store.user_files import local_copy
from pctl.shared.tables.columns import PICTURE_COLUMN, Columns
from pctl.shared.tables.dumps import chosen_columns, file_rows, no_posts
from pctl.shared.tables.formats.source import Source
from pctl.shared.tables.pictures import has_pictures, image_column, with_pictures
from pctl.shared.tables.sources import no_tables, tables_or_pictures
lazy from pctl.worker.ocr.reader import Reader

_FILES_SHOWN = 10
_TEXT_SHOWN = 200
_EXPORT_COLUMNS = ("author", "time")


@click.command(epilog=example("pctl inspect twitter-archive.zip"))
@click.argument("dumps", metavar="DUMP...", nargs=-1, required=True, type=click.Path())
@shared.text_column_option
@shared.id_column_option
@shared.encoding_option
@shared.keep_option
@shared.picture_options
@click.option("--rows", type=click.IntRange(1), default=10, show_default=True, help="How many rows to show.")
@shared.json_option
def inspect(dumps: Sequence[str], rows: int, as_json: bool, **options: Any) -> None:
    """Show how a dump will be read: its files, their columns and the first rows. Nothing is queued."""
    columns = shared.pop_columns(options)
    with tempfile.TemporaryDirectory(prefix="pctl-") as scratch:
        sources: list[Source] = []
        passed_over: list[str] = []
        for dump in dumps:
            contents = tables_or_pictures(path := local_copy(dump, Path(scratch)), columns)
            if not contents.sources:
                raise no_tables(path)
            sources += contents.sources
            passed_over += (file.name for file in contents.others)
        files = [_about(source, columns) for source in sources]
        first_rows = (_first_pictures if has_pictures(sources, columns) else _first_rows)(sources, columns, rows)
    if as_json:
        print_json({"files": files, "passed_over": passed_over, "rows": first_rows})
    else:
        _show(files, passed_over, first_rows)


def _about(source: Source, columns: Columns) -> dict[str, Any]:
    id_column, (text_column, *_) = chosen_columns(with_pictures(source, columns, digest), columns)
    return {
        "file": source.file.name,
        "format": source.format,
        "export": source.export,
        "encoding": source.encoding,
        "text_column": text_column if text_column in source.header.names else None,
        "image_column": image_column(source, columns),
        "id_column": id_column,
        "columns": list(source.header.names),
    }


def _first_rows(sources: Sequence[Source], columns: Columns, count: int) -> list[dict[str, Any]]:
    """Without `--keep`, an export's rows show their author and time."""
    rows: list[dict[str, Any]] = []
    for source in sources:
        if len(rows) == count:
            break
        usual = [name for name in _EXPORT_COLUMNS if source.export and name in source.header.names]
        keep = (*dict.fromkeys(columns.keep or usual), *[PICTURE_COLUMN] * (PICTURE_COLUMN in source.header.names))
        cells = file_rows(source, replace(columns, keep=keep), len(rows))
        for id_, text, status, *kept in islice(cells, count - len(rows)):
            rows.append({"id": id_, "text": text, "status": status, "kept": dict(zip(keep, kept, strict=True))})
    if not rows:
        raise no_posts(sources[0])
    return rows


def _first_pictures(sources: Sequence[Source], columns: Columns, count: int) -> list[dict[str, Any]]:
    """The first rows, with their pictures read in this process."""
    reader = Reader(columns.ocr_models)
    read: dict[str | None, str | None] = {None: "", UNREADABLE: None}

    def take(content: bytes) -> str:
        [reading] = reader.read_all([content])
        read[picture := digest(content)] = reading.ocr_text
        return picture

    rows = _first_rows([with_pictures(source, columns, take) for source in sources], columns, count)
    for row in rows:
        row[OCR_TEXT] = read[row["kept"].pop(PICTURE_COLUMN)]
        row["text"], row["status"] = joined_row(row["text"], row["status"], row[OCR_TEXT])
    return rows


def _show(files: list[dict[str, Any]], passed_over: list[str], rows: list[dict[str, Any]]) -> None:
    lines = [
        (
            about["file"],
            ", ".join(filter(None, (about["export"], about["format"], about["encoding"]))),
            " + ".join(filter(None, (about["text_column"], about["image_column"]))),
            about["id_column"] or "(position)",
        )
        for about in files[:_FILES_SHOWN]
    ]
    console().print(table(["~File", "~Read as", "Text", "Id"], lines))
    if len(files) > _FILES_SHOWN:
        say(f"There are {len(files):,} files in all.")
    if passed_over:
        more = ", …" if len(passed_over) > _FILES_SHOWN else ""
        say(f"Passed over ({len(passed_over):,}): {', '.join(passed_over[:_FILES_SHOWN])}{more}")
    say(f"\nColumns: {', '.join(files[0]['columns'])}\n")
    kept = list(rows[0]["kept"])
    cells = [(row["id"], row["status"], _shortened(row["text"]), *map(row["kept"].get, kept)) for row in rows]
    console().print(table(["~Id", "Status", "~Text", *(f"~{plain(name)}" for name in kept)], cells))


def _shortened(text: str) -> str:
    return text if len(text) <= _TEXT_SHOWN else f"{text[:_TEXT_SHOWN]}…"
