"""The probabilities that each member of a panel gives to one shard."""

import time

import pyarrow.parquet as pq

from pctl.shared.params.scoring import VoteSettings, scores_file
from pctl.worker.models.members import open_voters, texts_to_score, write_scores
from pctl.worker.work import Report, Work


def run(work: Work) -> Report:
    voters, vote_settings = open_voters(work), VoteSettings.model_validate(work.params["stakes"])
    started = time.monotonic()
    shard = pq.read_table(work.inputs["rows"], columns=["text", "status"])
    texts = texts_to_score(shard)
    by_member, report = voters.score(texts, vote_settings, work.progress)
    for number, scores in enumerate(by_member):
        write_scores(work.out / scores_file(number), shard, vote_settings.labels, scores)
    seconds = max(0, time.monotonic() - started - report.get("seconds_preparing", 0))
    return report | {"rows": len(texts), "seconds": round(seconds, 3)}
