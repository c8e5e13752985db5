"""Probabilities from a member's scores or a shard's votes, always by label name and never by position."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def is_votes(table: pa.Table) -> bool:
    return any(pa.types.is_struct(field.type) for field in table.schema)


def probabilities(table: pa.Table, labels: Sequence[str]) -> NDArray[np.float32]:
    """Rows by `labels`, with NaN in the rows that were not scored."""
    scores = pa.Table.from_struct_array(table["scores"]) if is_votes(table) else table
    return np.column_stack([scores[label].to_numpy() for label in labels]).astype(np.float32)
