"""From a shard to the texts that members score, and from their scores back to a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pctl.shared.records.schemas import OK
from pctl.worker.models.members import Probabilities


def texts_to_score(shard: pa.Table) -> list[str]:
    texts: list[str] = shard["text"].filter(_is_ok(shard)).to_pylist()
    return texts


def write_scores(path: Path, shard: pa.Table, labels: Sequence[str], scores: Probabilities) -> None:
    """`scores` has a row for each of `texts_to_score(shard)`. Its NaN rows and the shard's other rows become null."""
    spread = np.full((shard.num_rows, len(labels)), np.nan, np.float32)
    spread[_is_ok(shard)] = scores
    missing = np.isnan(spread).any(axis=1)
    pq.write_table(pa.table([pa.array(column, mask=missing) for column in spread.T], names=list(labels)), path)


def write_spans(path: Path, shard: pa.Table, spans: pa.ListArray) -> None:
    """`spans` has an entry for each of `texts_to_score(shard)`. The shard's other rows get null."""
    is_ok = _is_ok(shard)
    pq.write_table(pa.table({"spans": spans.take(pa.array(is_ok.cumsum() - 1, mask=~is_ok))}), path)


def _is_ok(shard: pa.Table) -> NDArray[np.bool_]:
    return np.array([status == OK for status in shard["status"].to_pylist()], dtype=bool)
