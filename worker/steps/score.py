"""One member's probabilities for one shard."""

import time

import pyarrow.parquet as pq

from pctl.shared.tables.schemas import SCORES_FILE
from pctl.worker.members import open_member, texts_to_score, write_scores
from pctl.worker.work import Report, Work


def run(work: Work) -> Report:
    member = open_member(work.inputs["member"], base=work.base, precision=work.params["precision"], llm=work.llm)
    started = time.monotonic()
    shard = pq.read_table(work.inputs["rows"], columns=["text", "status"])
    texts = texts_to_score(shard)
    write_scores(work.out / SCORES_FILE, shard, member.labels, member.score(texts, work.progress))
    report = {"precision": member.precision, "rows": len(texts), "seconds": round(time.monotonic() - started, 3)}
    return report | ({"counts": dict(member.counts)} if member.counts else {})
