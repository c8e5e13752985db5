"""Which rows are worth augmenting."""

from collections import Counter

import pyarrow as pa


def rare_rows(table: pa.Table, share: float) -> pa.Table:
    """The rows that have a label whose share of the rows is under `share`. A share of 1 takes every labelled row."""
    rows = table["labels"].to_pylist()
    counts = Counter(label for labels in rows for label in set(labels))
    rare = {label for label, count in counts.items() if share == 1 or count / len(rows) < share}
    return table.filter(pa.array([not rare.isdisjoint(labels) for labels in rows], pa.bool_()))
