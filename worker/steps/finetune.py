"""Fine-tune one encoder under one seed, with binary cross-entropy on each label."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from pctl.shared.params.encoder import FinetuneParams
from pctl.shared.params.training import TrainingReport
from pctl.worker.models.encoder.training.fitting import fit
from pctl.worker.work import Work


def run(work: Work[FinetuneParams]) -> TrainingReport:
    table = pq.read_table(work.inputs["rows"])
    return fit(work, table["text"].to_pylist(), *_targets(table, work.params.labels))


def _targets(table: pa.Table, labels: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
    """Rows by labels: 1 where a row has the label, and 1 where it is known whether it has."""
    given, unknown = (
        torch.tensor(
            [[label in (names or ()) for label in labels] for names in table[column].to_pylist()], dtype=torch.bool
        )
        for column in ("labels", "unknown")
    )
    return given.float(), (given | ~unknown).float()
