"""Files with labels. Unlike a dump, one is refused if it has a bad row: a row left out would change a score."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from pctl.shared.datasets.corpora import Corpus, mapped_corpus, ptc_corpus
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.records.schemas import OCR_METHOD, OK, TRAINING
from pctl.shared.spans.words import Span
from pctl.shared.tables.cells import as_string, cleaned_offset
from pctl.shared.tables.columns import PICTURE_COLUMN, Columns, usual_columns
from pctl.shared.tables.containers.files import files_in
from pctl.shared.tables.dumps import NOT_A_TEXT, read_dump, row_id, row_text
from pctl.shared.tables.exports.ptc import ptc_sources
from pctl.shared.tables.formats.source import ABSENT, Source
from pctl.shared.tables.label_cells import LabelColumns, Vocabulary
from pctl.shared.tables.label_file import read_toml
from pctl.shared.tables.sources import open_sources
from pctl.shared.tables.training_pictures import with_read_text

_PROVENANCE = ("unknown", "method", "source")
_FROM_TOOLS = ("is_labelled", "disputed", "asked", "offered")
_UNKNOWN_LABELS_TO_NAME = 30
_log = logging.getLogger(__name__)


class _Row(NamedTuple):
    source: Source
    number: int
    id: str
    marks: list[tuple[str, Any, Any]]
    """Each label as the file has it, with its span's start and end."""
    cells: dict[str, Any]
    """Its text, and whichever of `_PROVENANCE` and `_FROM_TOOLS` its file has."""

    @property
    def where(self) -> str:
        return self.source.where(self.number)


class _Example(NamedTuple):
    values: tuple[Any, ...]
    """In the order of TRAINING."""
    row: _Row


class LabelRow(NamedTuple):
    id: str
    labels: frozenset[str]
    spans: list[Span]
    text: str | None
    """None if the file has no such column. So is the status, which pctl's own results have."""
    status: str | None
    is_augmented: bool


class RowsAndSpans(NamedTuple):
    rows: pa.Table
    spans: list[list[Span]]
    """Of each row. Offsets count code points in its `text`.

    A label that was given to the row as a whole has no span, and neither has a merged class of another corpus.
    """


def read_training(path: Path, labels: LabelSet, columns: Columns) -> pa.Table:
    return _training_table(
        [example.values for example in _examples(open_labelled(path, columns), labels, columns, None)], path
    )


def read_training_with_spans(path: Path, labels: LabelSet, columns: Columns) -> RowsAndSpans:
    return _rows_and_spans(list(_examples(open_labelled(path, columns), labels, columns, None)), None, path)


def read_extra(path: Path, labels: LabelSet, columns: Columns, mapping: Path | None) -> RowsAndSpans:
    """Another corpus, in the names of `mapping`, else in PTC's if it has any that is PTC's alone, else in ours."""
    sources = open_labelled(path, columns)
    corpus = _corpus(sources, labels, columns, mapping)
    return _rows_and_spans(list(_examples(sources, labels, columns, corpus, is_extra=True)), corpus, path)


def read_unlabelled(path: Path, columns: Columns) -> pa.Table:
    shards = read_dump([path], Columns(text=columns.text, id=columns.id, encoding=columns.encoding), 65_536)
    rows = (row for shard in shards for row in zip(*shard.to_pydict().values(), strict=True))
    return _training_table([(id_, text, [], [], None, None) for id_, text, status in rows if status == OK], path)


def read_label_rows(path: Path, labels: LabelSet, encoding: str | None = None) -> list[LabelRow]:
    """The rows of a predictions file or a gold file. Groups may stand among the labels."""
    columns, vocabulary = Columns(encoding=encoding), Vocabulary([*labels.names, *labels.groups])
    rows = []
    for row in _labelled_rows(open_labelled(path, columns), columns, vocabulary, has_text=False):
        marks = vocabulary.marks_in(row.cells["spans"]) if "spans" in row.cells else row.marks
        text, status = (as_string(row.cells[name]) or "" if name in row.cells else None for name in ("text", "status"))
        spans = [
            Span(name, start, end) for name, start, end in marks if type(start) is type(end) is int and start < end
        ]
        rows.append(
            LabelRow(
                row.id,
                frozenset(name for name, _, _ in row.marks),
                spans,
                text,
                status,
                bool(as_string(row.cells.get("method"))),
            )
        )
    if not rows:
        raise InputError(f"{path} has no rows. Export it again.")
    return rows


def open_labelled(path: Path, columns: Columns) -> list[Source]:
    sources = ptc_sources(files_in(path)) or open_sources(path, columns)
    texts = columns.read_texts
    return sources if texts is None else [with_read_text(source, columns, texts) for source in sources]


def _corpus(sources: Sequence[Source], labels: LabelSet, columns: Columns, mapping: Path | None) -> Corpus | None:
    """What the label names of an extra corpus mean, or None if they are ours."""
    if mapping is not None:
        return mapped_corpus(read_toml(mapping), mapping, labels)
    ptc = ptc_corpus()
    theirs = [name for name in ptc.labels if not labels.find(name)]
    vocabulary = Vocabulary([*labels.names, *theirs])
    found = [(source, LabelColumns(source, columns, vocabulary)) for source in sources]
    marked = [name for _, label_columns in found for name in label_columns.marked.values()]
    used = marked or (
        name
        for source, label_columns in found
        for number, values, problem in source.rows(label_columns.names)
        if not problem
        for name, _, _ in label_columns.read(values, number)
    )
    corpus = ptc if ptc.annotated <= labels.labels.keys() and any(name in theirs for name in used) else None
    if marked:
        # A label without a column was not annotated.
        names = corpus.labels if corpus else {name: (name,) for name in labels.names}
        with_column = Vocabulary(marked)
        corpus = Corpus(labels={name: meant for name, meant in names.items() if with_column.find(name)})
    return corpus


def _examples(
    sources: Sequence[Source], labels: LabelSet, columns: Columns, corpus: Corpus | None, *, is_extra: bool = False
) -> Iterator[_Example]:
    """With `corpus`, the files use that corpus's names for their labels."""
    ours = Vocabulary([*labels.names, *labels.groups])
    vocabulary = Vocabulary(corpus.labels) if corpus else ours
    rows = list(_labelled_rows(sources, columns, vocabulary, has_text=True))

    def meant(row: _Row, column: str) -> set[str]:
        names = filter(vocabulary.find, vocabulary.names_in(row.cells.get(column)))
        return {label for name in names for label in (corpus.labels[name] if corpus else (name,))}

    # A yes-or-no task says nothing of the other labels. In the user's own data, one never asked about is absent.
    askable = set(labels.names) if is_extra else {label for row in rows for label in meant(row, "asked")}
    for row in rows:
        if (text := row_text(row.cells["text"], row.source, row.number)) is None:
            raise InputError(f"{row.where} is damaged, as {NOT_A_TEXT}. Mend the row.")
        names = list(dict.fromkeys(name for name, _, _ in row.marks))
        given, unknown = corpus.translate(names, labels) if corpus else (names, set())
        masked = ours.names_in(row.cells.get("unknown"))
        _refuse_unknown({name: row.where for name in masked if not ours.find(name)}, ours)
        unknown.update(masked, meant(row, "disputed"))
        if asked := meant(row, "asked") or (meant(row, "offered") if is_extra else set()):
            unknown |= askable - asked
        if inner := {*given, *unknown} & labels.groups.keys():
            raise InputError(f"{row.where} has {min(inner)!r}, which is a group of labels. Give the labels under it.")
        if text:
            not_given = [name for name in labels.labels if name in unknown and name not in given]
            method, origin = (as_string(row.cells.get(name)) or None for name in ("method", "source"))
            yield _Example((row.id, text, given, not_given, method, origin), row)
            if (read := row.cells.get(PICTURE_COLUMN)) and read.split() != text.split():
                yield _Example((f"{row.id}-ocr", read, given, not_given, OCR_METHOD, row.id), row._replace(marks=[]))


def _rows_and_spans(examples: Sequence[_Example], corpus: Corpus | None, path: Path) -> RowsAndSpans:
    rows = _training_table([example.values for example in examples], path)
    return RowsAndSpans(rows, [_spans(example.row, corpus) for example in examples])


def _spans(row: _Row, corpus: Corpus | None) -> list[Span]:
    text, spans = as_string(row.cells["text"]) or "", []
    for name, start, end in row.marks:
        meant = corpus.labels[name] if corpus else (name,)
        # A label whose offsets are not in its text still holds for the row.
        if len(meant) == 1 and type(start) is type(end) is int and 0 <= start <= min(end, len(text)):
            spans.append(Span(meant[0], cleaned_offset(text, start), cleaned_offset(text, end)))
    return [span for span in dict.fromkeys(spans) if span.start < span.end]


def _labelled_rows(
    sources: Sequence[Source], columns: Columns, vocabulary: Vocabulary, *, has_text: bool
) -> Iterator[_Row]:
    """The unknown labels of all the rows are named together, at the end."""
    unknown: dict[str, str] = {}
    position = skipped = 0
    for source in sources:
        header = source.header
        wanted = {"text": header.require("text", columns.text)} if has_text else _optional_columns(header.names)
        wanted |= {name: name for name in _PROVENANCE if set(_PROVENANCE) <= set(header.names)}
        wanted |= {name: name for name in _FROM_TOOLS if source.export and name in header.names}
        wanted |= {name: name for name in header.names if name == PICTURE_COLUMN}
        label_columns = LabelColumns(source, columns, vocabulary)
        if id_column := header.find("id", columns.id):
            wanted["id"] = id_column
        for number, values, problem in source.rows([*wanted.values(), *label_columns.names]):
            if problem:
                raise InputError(f"{source.where(number)} is damaged, as {problem}. Mend the row, or remove it.")
            position += 1
            cells = {name: None if value is ABSENT else value for name, value in zip(wanted, values, strict=False)}
            if cells.get("is_labelled") is False:
                skipped += 1
                continue
            marks = label_columns.read(values[len(wanted) :], number)
            for name, _, _ in marks:
                if name not in unknown and not vocabulary.find(name):
                    unknown[name] = source.where(number)
            yield _Row(source, number, row_id(cells.get("id"), position), marks, cells)
    _refuse_unknown(unknown, vocabulary)
    if skipped:
        _log.warning(
            "Leaving out the tasks of %s that were skipped, rejected or not labelled (%d).", sources[0].file, skipped
        )


def _optional_columns(names: Sequence[str]) -> dict[str, str]:
    texts = usual_columns("text", names)
    return {name: name for name in ("spans", "status") if name in names} | (
        {"text": texts[0]} if len(texts) == 1 else {}
    )


def _refuse_unknown(unknown: dict[str, str], vocabulary: Vocabulary) -> None:
    """`unknown` has the first place of each name."""
    if not unknown:
        return
    lines = [
        f"{where} has the unknown label {name[:100]!r}.{vocabulary.hint(name)}"
        for name, where in list(unknown.items())[:_UNKNOWN_LABELS_TO_NAME]
    ]
    if more := len(unknown) - len(lines):
        lines.append(f"There are {more:,} more.")
    them = "it" if len(unknown) == 1 else "them"
    lines.append(f"Correct {them}, or name {them} in a label file or a mapping file.")
    raise InputError((" " if len(unknown) == 1 else "\n").join(lines))


def _training_table(rows: Sequence[tuple[Any, ...]], path: Path) -> pa.Table:
    if not rows:
        raise InputError(f"{path} has no rows with text. Check its text column.")
    return pa.table([list(column) for column in zip(*rows, strict=True)], schema=TRAINING)
