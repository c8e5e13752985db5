"""Score a shard with an LLM. Unlike `score`, this keeps each reply, since it was paid for."""

from functools import partial

import numpy as np
import pyarrow.parquet as pq

from pctl.shared.params.augment import LlmReport
from pctl.shared.params.common import NoParams
from pctl.shared.params.scoring import VoteSettings
from pctl.shared.records.member import MemberCard
from pctl.shared.records.schemas import LLM_FAILED, SCORES_FILE
from pctl.worker.models.llm.chat import Chat
from pctl.worker.models.llm.scorer import ZeroShot
from pctl.worker.models.shards import texts_to_score, write_scores
from pctl.worker.work import Work


def run(work: Work[NoParams]) -> LlmReport:
    card, shard = MemberCard.read(work.inputs["member"]), pq.read_table(work.inputs["rows"])
    open_chat = partial(Chat, work.llm, checkpoints=work.checkpoints, save_checkpoint=work.save_checkpoint)
    vote = VoteSettings(labels=card.labels)
    [scores], report, _ = ZeroShot(card, open_chat).score(texts_to_score(shard), vote, work.progress)
    write_scores(work.out / SCORES_FILE, shard, card.labels, scores)
    rows, failed = len(scores), int(np.isnan(scores).any(axis=1).sum())
    return LlmReport(rows=rows, asked=rows, failed=failed, faults=report.counts, counts={LLM_FAILED: failed})
