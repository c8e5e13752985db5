"""The probabilities that each member of a group gives to one shard."""

import time

import pyarrow.parquet as pq

from pctl.shared.params.scoring import ScoreParams, ScoreReport, scores_file
from pctl.shared.records.schemas import SPANS_FILE
from pctl.worker import warm
from pctl.worker.models.members import LoadOptions, load_scorer
from pctl.worker.models.shards import texts_to_score, write_scores, write_spans
from pctl.worker.work import Work


def run(work: Work[ScoreParams]) -> ScoreReport:
    folders, vote = work.numbered("member"), work.params.vote
    options = LoadOptions(precision=work.params.precision, base=work.base, model_cache=work.model_cache)
    scorer = warm.reuse((*folders, work.base, options.precision), lambda: load_scorer(folders, options))
    started = time.monotonic()
    shard = pq.read_table(work.inputs["rows"], columns=["text", "status"])
    by_member, report, spans = scorer.score(texts_to_score(shard), vote, work.progress)
    for number, scores in enumerate(by_member):
        write_scores(work.out / scores_file(number), shard, vote.labels, scores)
    if spans is not None:
        write_spans(work.out / SPANS_FILE, shard, spans)
    seconds = max(0, time.monotonic() - started - report.seconds_preparing)
    return report.model_copy(update={"seconds": round(seconds, 3)})
