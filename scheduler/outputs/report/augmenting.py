"""The rows that an augmentation job made."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from pctl.scheduler.outputs import tables
from pctl.shared.records.tasks import Output
from pctl.shared.store import Store

_SAMPLES = 12


@dataclass(frozen=True, kw_only=True)
class NewRows:
    rows: int
    labels: dict[str, int]
    """Commonest first."""
    samples: list[dict[str, Any]]
    """TRAINING rows, evenly spaced."""


def read_new_rows(store: Store, source: Output) -> NewRows:
    table = tables.read_table(store, source)
    labels = Counter(name for names in table["labels"].to_pylist() for name in names)
    samples = table[:: max(1, table.num_rows // _SAMPLES)][:_SAMPLES]
    return NewRows(rows=table.num_rows, labels=dict(labels.most_common()), samples=samples.to_pylist())
