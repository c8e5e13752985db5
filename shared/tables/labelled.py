"""Files with labels. Unlike a dump, one is refused at its first bad row: a row left out would change a score."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from pctl.shared.datasets.corpora import Corpus, ptc_corpus, read_corpus
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.tables.cells import as_string
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.dumps import read_dump, row_id, row_text
from pctl.shared.tables.formats.detect import open_source
from pctl.shared.tables.formats.source import ABSENT, Source
from pctl.shared.tables.label_cells import LabelColumns, Vocabulary
from pctl.shared.tables.schemas import OK, TRAINING

_PROVENANCE = ("unknown", "method", "source")


def read_training(path: Path, labels: LabelSet, columns: Columns, *, corpus: Corpus | None = None) -> pa.Table:
    """With `corpus`, the file uses that corpus's names for its labels."""
    source = open_source(path, columns)
    ours = Vocabulary([*labels.names, *labels.groups])
    vocabulary = Vocabulary(corpus.labels) if corpus else ours
    text_column = source.header.require("text", columns.text)
    wanted = [text_column, *(_PROVENANCE if set(_PROVENANCE) <= set(source.header.names) else ())]
    rows = []
    for number, identifier, names, (value, *provenance) in _labelled_rows(source, columns, vocabulary, wanted):
        if (text := row_text(value, source, number)) is None:
            raise InputError(f"{source.where(number)} is damaged, as its text is a list or an object. Mend the row.")
        given, unknown = corpus.translate(names, labels) if corpus else (set(names), set())
        masked, method, origin = [None if cell in (ABSENT, "") else as_string(cell) for cell in provenance] or [
            None
        ] * 3
        unknown.update(_known(ours.names_in(masked), ours, source, number) if masked else ())
        if inner := (given | unknown) & labels.groups.keys():
            raise InputError(
                f"{source.where(number)} has {min(inner)!r}, which is a group of labels. Give the labels under it."
            )
        if text:
            rows.append(
                (identifier, text, _in_order(given, labels), _in_order(unknown - given, labels), method, origin)
            )
    return _training_table(rows, path)


def read_extra(path: Path, labels: LabelSet, columns: Columns, mapping: Path | None) -> pa.Table:
    """Another corpus, in the names of `mapping`, else in PTC's if it has any that is PTC's alone, else in ours."""
    if mapping is not None:
        return read_training(path, labels, columns, corpus=read_corpus(mapping, labels))
    source, ptc = open_source(path, columns), ptc_corpus()
    theirs = [name for name in ptc.labels if not labels.find(name)]
    label_columns = LabelColumns(source, columns, Vocabulary([*labels.names, *theirs]))
    used = label_columns.marked.values() or (
        name
        for number, values, problem in source.rows(label_columns.names)
        if not problem
        for name in label_columns.read(values, number)
    )
    corpus = ptc if ptc.annotated <= labels.labels.keys() and any(name in theirs for name in used) else None
    if label_columns.marked:
        # A label without a column was not annotated.
        names = corpus.labels if corpus else {name: (name,) for name in labels.names}
        marked = Vocabulary(label_columns.marked.values())
        corpus = Corpus(labels={name: meant for name, meant in names.items() if marked.find(name)})
    return read_training(path, labels, columns, corpus=corpus)


def read_unlabelled(path: Path, columns: Columns) -> pa.Table:
    shards = read_dump([path], Columns(text=columns.text, id=columns.id), 65_536)
    rows = (row for shard in shards for row in zip(*shard.to_pydict().values(), strict=True))
    return _training_table([(id_, text, [], [], None, None) for id_, text, status in rows if status == OK], path)


def read_label_sets(path: Path, labels: LabelSet) -> list[tuple[str, frozenset[str]]]:
    """The id and the labels of each row of a predictions file or a gold file. Groups may stand among the labels."""
    rows = _labelled_rows(open_source(path, Columns()), Columns(), Vocabulary([*labels.names, *labels.groups]), [])
    label_sets = [(identifier, frozenset(names)) for _, identifier, names, _ in rows]
    if not label_sets:
        raise InputError(f"{path} has no rows. Export it again.")
    return label_sets


def _labelled_rows(
    source: Source, columns: Columns, vocabulary: Vocabulary, others: Sequence[str]
) -> Iterator[tuple[int, str, list[str], list[Any]]]:
    """Each row's number, id, label names and values in the `others` columns."""
    label_columns = LabelColumns(source, columns, vocabulary)
    id_column = source.header.find("id", columns.id)
    wanted = [*others, *label_columns.names, *filter(None, [id_column])]
    for position, (number, values, problem) in enumerate(source.rows(wanted), 1):
        if problem:
            raise InputError(f"{source.where(number)} is damaged, as {problem}. Mend the row, or remove it.")
        identifier = row_id(values.pop() if id_column else None, position)
        names = label_columns.read(values[len(others) :], number)
        yield number, identifier, _known(names, vocabulary, source, number), values[: len(others)]


def _known(names: list[str], vocabulary: Vocabulary, source: Source, number: int) -> list[str]:
    for name in names:
        if not vocabulary.find(name):
            raise InputError(
                f"{source.where(number)} has the unknown label {name[:100]!r}.{vocabulary.hint(name)} "
                "Correct it, or name it in a label file or a mapping file."
            )
    return names


def _in_order(names: set[str], labels: LabelSet) -> list[str]:
    return [name for name in labels.labels if name in names]


def _training_table(rows: Sequence[tuple[Any, ...]], path: Path) -> pa.Table:
    if not rows:
        raise InputError(f"{path} has no rows with text. Check its text column.")
    return pa.table([list(column) for column in zip(*rows, strict=True)], schema=TRAINING)
