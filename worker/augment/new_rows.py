"""Training rows that are made from other rows."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pctl.shared.records.schemas import ROWS_FILE, TRAINING
from pctl.shared.spec import canonical, digest

Row = Mapping[str, Any]


def row_seed(seed: int, row: Row, copy: int = 0) -> int:
    """Depends on no other row, and fits the signed 32 bits that every LLM endpoint takes."""
    return int(digest(canonical([seed, row["id"], row["text"], copy]))[:7], 16)


def write_new_rows(folder: Path, method: str, made: Iterable[tuple[Row, str]]) -> int:
    """Write a row for each source and new text, and say how many."""
    rows = {}
    for source, text in made:
        # Sources may share an id, even across tasks, so a running number would not make the new one unique.
        new_id = f"{source['id']}-{method}-{digest(canonical([text, source['text'], source['labels']]))[:8]}"
        rows[new_id] = {**source, "id": new_id, "text": text, "method": method, "source": source["id"]}
    pq.write_table(pa.Table.from_pylist(list(rows.values()), TRAINING), folder / ROWS_FILE)
    return len(rows)
