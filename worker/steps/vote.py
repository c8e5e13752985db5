"""The soft vote over one shard. The voters are members, or the votes of other jobs."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.thresholds import given_labels
from pctl.shared.params.scoring import VoteParams, VoteReport
from pctl.shared.records.probabilities import is_votes, probabilities
from pctl.shared.records.schemas import LLM_FAILED, OCR_TEXT, OK, VOTES_FILE
from pctl.shared.stats.voting import screened, soft_vote
from pctl.worker.work import Work


def run(work: Work[VoteParams]) -> VoteReport:
    labels, shard = work.params.labels, pq.read_table(work.inputs["rows"])
    voters = [pq.read_table(path) for path in work.numbered("scores")]
    scores = soft_vote([probabilities(voter, labels) for voter in voters], work.params.weights)
    statuses = np.array(screened(shard["text"].to_pylist(), shard["status"].to_pylist(), work.params.reads), object)
    # Where nobody voted, an earlier vote knows why. Of the members, only an LLM can leave a row out.
    excuses = np.array(voters[0]["status"].to_pylist(), object) if is_votes(voters[0]) else LLM_FAILED
    statuses = np.where((statuses == OK) & np.isnan(scores).any(axis=1), excuses, statuses)
    scored = statuses == OK
    columns = {
        "id": shard["id"],
        "status": pa.array(statuses, pa.string()),
        "scores": pa.StructArray.from_arrays(list(np.nan_to_num(scores.T)), labels, mask=pa.array(~scored)),
    }
    for table in (*filter(is_votes, voters), shard):
        columns |= {name: table[name] for name in ("translation", OCR_TEXT) if name in table.column_names}
    pq.write_table(pa.table(columns), work.out / VOTES_FILE, use_dictionary=["status"])
    return VoteReport(statuses=Counter(statuses), labels=_label_counts(scores[scored], work.params))


def _label_counts(scores: NDArray[np.float32], params: VoteParams) -> dict[str, int]:
    names, given = params.labels, given_labels(scores, params.threshold)
    if rule := params.back_off:
        hierarchy = Hierarchy(rule.labels)
        names, given = hierarchy.nodes, hierarchy.given(scores, rule.node_thresholds)
    return dict(zip(names, given.sum(axis=0).tolist(), strict=True))
