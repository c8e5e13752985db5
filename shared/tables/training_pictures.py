"""Labelled rows whose pictures have been read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import fold
from pctl.shared.pictures import with_picture_text
from pctl.shared.records.schemas import OCR_METHOD
from pctl.shared.spec import digest
from pctl.shared.tables.cells import as_string
from pctl.shared.tables.columns import PICTURE_COLUMN, Columns
from pctl.shared.tables.formats.source import ABSENT, Row, Source
from pctl.shared.tables.pictures import image_column, with_pictures


def names_pictures(source: Source, columns: Columns) -> bool:
    """Of a training job's files, some may well have only texts."""
    try:
        return image_column(source, columns) is not None
    except InputError:
        if columns.image is None:
            raise
        return False


def with_read_text(source: Source, columns: Columns, texts: Mapping[str, str | None]) -> Source:
    """A row's text is as in scoring, unless it was typed from the picture. `PICTURE_COLUMN` then has the read text."""
    if not names_pictures(source, columns):
        return source
    source = with_pictures(source, columns, digest, warn=False)
    text_column = source.header.require("text", columns.text)

    def rows(names: Sequence[str]) -> Iterator[Row]:
        for number, values, problem in source.rows(names):
            cells = dict(zip(names, values, strict=True))
            if picture := cells.pop(PICTURE_COLUMN, None):
                typed = "" if cells[text_column] is ABSENT else as_string(cells[text_column]) or ""
                if (read := texts.get(picture)) is None:
                    problem = None if typed.strip() else "it has no text, and its picture is missing or broken"
                elif is_transcription(typed, read):
                    cells[PICTURE_COLUMN] = read
                else:
                    cells[text_column] = with_picture_text(typed, read)
            yield number, list(map(cells.get, names)), problem

    return replace(source, rows=rows)


def is_transcription(typed: str, read: str) -> bool:
    """Whether they share a third of the words of each. A caption says something other than its picture."""
    ours, theirs = (set(re.findall(r"\w+", fold(text))) for text in (typed, read))
    return 3 * len(ours & theirs) >= max(len(ours), len(theirs), 1)


def without_ocr_rows(rows: pa.Table) -> pa.Table:
    """A model is evaluated on a meme once: by its typed text, where it has one."""
    return rows.filter(pc.not_equal(rows["method"], OCR_METHOD).fill_null(True))
