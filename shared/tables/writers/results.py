"""What a user gets back: a scoring job's results, and training rows."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pctl.shared.errors import InputError, StepError
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.labels.thresholds import reported
from pctl.shared.pictures import with_picture_text
from pctl.shared.records.schemas import GIVEN_TEXT, OCR_TEXT, SHARD, TRAINING
from pctl.shared.spans.marking import SPANS, mark_shard, scored_texts
from pctl.shared.spec import Spec
from pctl.shared.tables.columns import name_key
from pctl.shared.tables.dumps import KEPT_PREFIX
from pctl.shared.tables.label_cells import Vocabulary
from pctl.shared.tables.writers.formats import write_tables, writer_for

_BATCH_ROWS = 16_384
_ABOUT = ("status", "translation", OCR_TEXT)


class Summary(Spec):
    rows: int
    """In the dump. The counts are of these rows too, whatever `only` leaves out."""
    written: int
    statuses: dict[str, int]
    labels: dict[str, int]


def check_output(out: Path, inputs: Iterable[Path]) -> None:
    writer_for(out)
    check_place(out, inputs)


def check_place(out: Path, inputs: Iterable[Path]) -> None:
    folder = out.resolve().parent
    if not folder.is_dir():
        raise InputError(f"The folder of {out} does not exist. Make it, or choose another.")
    if out.exists() and not out.is_file():
        raise InputError(f"{out} exists and is not a file. Choose another name.")
    if not os.access(folder, os.W_OK | os.X_OK) or (out.exists() and not os.access(out, os.W_OK)):
        raise InputError(f"{out} cannot be written, for lack of permission. Choose another place.")
    for path in inputs if out.exists() else ():
        for file in path.rglob("*") if path.is_dir() else [path]:
            if file.exists() and out.samefile(file):
                raise InputError(f"{out} is the input {file}, and would replace it. Choose another name.")


def write_results(
    shards: Iterable[tuple[pa.Table, pa.Table | None]],
    out: Path,
    *,
    labels: LabelSet,
    threshold: NDArray[np.float64],
    only: Sequence[str] = (),
    ancestors: bool = False,
) -> Summary:
    """Each item is a shard's votes and its kept columns. `only` keeps the rows with one of those labels or groups.

    `threshold` is a rule's `node_thresholds`, or a row of those for each row of the job.
    """
    hierarchy = Hierarchy(labels)
    nodes = hierarchy.nodes
    wanted = [nodes.index(_node(name, labels)) for name in only]
    backs_off = np.isfinite(threshold[..., hierarchy.leaves :]).any()
    shown = nodes if ancestors or backs_off else labels.names
    statuses: Counter[str] = Counter()
    counts = np.zeros(len(shown), np.int64)
    written = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal written
        for votes, kept in _batches(shards, labels):
            scores, probabilities = _scores(votes["scores"].combine_chunks(), labels)
            rows = slice(statuses.total(), statuses.total() + votes.num_rows)
            given = hierarchy.given(probabilities, threshold[rows] if threshold.ndim > 1 else threshold)
            given = hierarchy.with_ancestors(given) if ancestors else given
            columns = {"id": votes["id"], "labels": _name_lists(given[:, : len(shown)], shown)}
            if out.suffix.lower() != ".json":
                columns |= {"scores": scores} | {name: votes[name] for name in _ABOUT if name in votes.column_names}
            if kept is not None and GIVEN_TEXT in kept.column_names:
                columns |= _span_columns(votes, kept[GIVEN_TEXT], probabilities, given, hierarchy, out.suffix.lower())
                kept = kept.drop_columns(GIVEN_TEXT)
            columns |= _kept_columns(kept, [*columns, *labels.names])
            if out.suffix.lower() in (".csv", ".tsv"):  # Each score is a column there, so what people read goes first.
                columns["scores"] = columns.pop("scores")
            table = pa.table(columns)
            table = table.filter(hierarchy.with_ancestors(given)[:, wanted].any(axis=1)) if only else table
            statuses.update({count["values"]: count["counts"] for count in votes["status"].value_counts().to_pylist()})
            counts[:] += given[:, : len(shown)].sum(axis=0)
            written += table.num_rows
            yield table

    write_tables(tables(), out)
    by_label = dict(zip(shown, counts.tolist(), strict=True))
    return Summary(rows=statuses.total(), written=written, statuses=statuses, labels=by_label)


def write_rows(table: pa.Table, out: Path) -> None:
    """A TRAINING table, as a file that `read_training` reads back."""
    table = table.select(TRAINING.names).cast(TRAINING)
    write_tables((table.slice(start, _BATCH_ROWS) for start in range(0, table.num_rows or 1, _BATCH_ROWS)), out)


def write_texts(shards: Iterable[tuple[pa.Table, pa.Table | None]], out: Path) -> Summary:
    """Each item is a shard's rows, with the text of their pictures, and its kept columns."""
    statuses: Counter[str] = Counter()

    def tables() -> Iterator[pa.Table]:
        for rows, kept in shards:
            statuses.update(rows["status"].to_pylist())
            yield pa.table({name: rows[name] for name in SHARD.names} | _kept_columns(kept, SHARD.names))

    write_tables(tables(), out)
    return Summary(rows=statuses.total(), written=statuses.total(), statuses=statuses, labels={})


def _node(written: str, labels: LabelSet) -> str:
    vocabulary = Vocabulary([*labels.names, *labels.groups])
    if name := vocabulary.find(written):
        return name
    raise InputError(f"The model has no label {written!r}.{vocabulary.hint(written)}")


def _batches(
    shards: Iterable[tuple[pa.Table, pa.Table | None]], labels: LabelSet
) -> Iterator[tuple[pa.Table, pa.Table | None]]:
    """Slices of bounded size, and always at least one, so that a file without rows has its header."""
    votes = None
    for votes, kept in shards:
        for start in range(0, votes.num_rows or 1, _BATCH_ROWS):
            yield votes.slice(start, _BATCH_ROWS), None if kept is None else kept.slice(start, _BATCH_ROWS)
    if votes is None:
        scores = pa.struct(dict.fromkeys(labels.names, pa.float32()))
        yield pa.schema({"id": pa.string(), "status": pa.string(), "scores": scores}).empty_table(), None


def _scores(votes: pa.StructArray, labels: LabelSet) -> tuple[pa.StructArray, NDArray[np.float64]]:
    """The scores as they are reported: as a column, and as a matrix with NaN in the rows that have none."""
    fields = dict(zip(votes.type.names, votes.flatten(), strict=True))
    by_label = reported([fields[name].to_numpy(zero_copy_only=False) for name in labels.names])
    unscored = votes.is_null()
    if not (((by_label >= 0) & (by_label <= 1)) | unscored.to_numpy(zero_copy_only=False)).all():
        raise StepError(
            "The model gave a score that is not a probability. Train it again, or score in a higher precision."
        )
    return pa.StructArray.from_arrays(list(by_label), labels.names, mask=unscored), by_label.T


def _span_columns(
    votes: pa.Table,
    texts: pa.ChunkedArray,
    probabilities: NDArray[np.float64],
    given: NDArray[np.bool_],
    hierarchy: Hierarchy,
    suffix: str,
) -> dict[str, pa.Array]:
    if OCR_TEXT in votes.column_names:
        joined = map(with_picture_text, texts.to_pylist(), votes[OCR_TEXT].to_pylist(), strict=True)
        texts = pa.chunked_array([list(joined)], pa.string())
    spans = mark_shard(votes, texts, probabilities, given, hierarchy)
    if suffix == ".json":
        names = {"start": "start", "end": "end", "technique": "label", "text_fragment": "text"}
        official = pa.list_(pa.struct({theirs: SPANS.value_type[ours].type for theirs, ours in names.items()}))
        rows = [[{theirs: span[ours] for theirs, ours in names.items()} for span in row] for row in spans]
        return {"text": scored_texts(votes, texts), "labels": pa.array(rows, official)}
    if suffix in (".csv", ".tsv"):
        return {"text": texts, "spans": pa.array([json.dumps(row, ensure_ascii=False) for row in spans], pa.string())}
    return {"text": texts, "spans": pa.array(spans, SPANS)}


def _name_lists(given: NDArray[np.bool_], names: list[str]) -> pa.ListArray:
    offsets = np.concatenate([[0], given.sum(axis=1).cumsum()]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.array(names).take(given.nonzero()[1]))


def _kept_columns(kept: pa.Table | None, taken: list[str]) -> dict[str, pa.ChunkedArray]:
    """A kept column whose name is in use, in any letter case, gets `input_` before it."""
    columns = {}
    keys = set(map(name_key, taken))
    for name in [] if kept is None else kept.column_names:
        free = name.removeprefix(KEPT_PREFIX)
        while name_key(free) in keys:
            free = f"input_{free}"
        keys.add(name_key(free))
        columns[free] = kept[name]  # type: ignore[index]
    return columns
