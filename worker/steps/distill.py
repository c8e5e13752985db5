"""Train one encoder on a vote's probabilities."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from pctl.shared.params.encoder import FinetuneParams
from pctl.shared.params.training import TrainingReport
from pctl.shared.records.probabilities import probabilities
from pctl.worker.models.encoder.training.fitting import fit
from pctl.worker.work import Work


def run(work: Work[FinetuneParams]) -> TrainingReport:
    rows, votes = (pa.concat_tables(map(pq.read_table, work.numbered(name))) for name in ("rows", "votes"))
    scores = probabilities(votes, work.params.labels)
    scored = ~np.isnan(scores).any(axis=1)
    texts, targets = rows["text"].filter(scored).to_pylist(), torch.from_numpy(scores[scored])
    return fit(work, texts, targets, torch.ones_like(targets))
