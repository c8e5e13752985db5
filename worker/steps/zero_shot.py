"""Score a shard with an LLM. Unlike `score`, this keeps each reply, since it was paid for."""

from functools import partial

import numpy as np
import pyarrow.parquet as pq

from pctl.shared.params.scoring import VoteSettings
from pctl.shared.records.member import MemberCard
from pctl.shared.tables.schemas import LLM_FAILED, SCORES_FILE
from pctl.worker.models.llm.chat import Chat
from pctl.worker.models.llm.scorer import ZeroShot
from pctl.worker.models.members import Alone, texts_to_score, write_scores
from pctl.worker.work import Report, Work


def run(work: Work) -> Report:
    card, shard = MemberCard.read(work.inputs["member"]), pq.read_table(work.inputs["rows"])
    member = Alone(
        ZeroShot(card, partial(Chat, work.llm, checkpoints=work.checkpoints, save_checkpoint=work.save_checkpoint)),
        card.preparation,
    )
    [scores] = member.score(texts_to_score(shard), VoteSettings(labels=card.labels), work.progress).by_member
    write_scores(work.out / SCORES_FILE, shard, card.labels, scores)
    return {"rows": len(scores), "counts": {LLM_FAILED: int(np.isnan(scores).any(axis=1).sum())}}
