"""Put the rows of a shard that are not English into English."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pctl.shared.language import not_english
from pctl.shared.params.augment import LlmParams
from pctl.shared.params.common import Report
from pctl.shared.tables.schemas import LLM_FAILED, OK, ROWS_FILE
from pctl.worker.models.llm.chat import Chat, quoted
from pctl.worker.models.llm.replies import Reply, new_text
from pctl.worker.work import Work


def run(work: Work[LlmParams]) -> Report:
    shard = pq.read_table(work.inputs["rows"])
    rows = shard.to_pylist()
    texts = list(dict.fromkeys(row["text"] for row in rows if row["status"] == OK))
    foreign = list(compress(texts, not_english(texts)))
    with Chat(work.llm, work.params.llm, work.checkpoints, work.save_checkpoint) as chat:
        replies = chat.each(partial(_translation, chat, work.params.prompts), foreign, work.progress)
    by_text = dict(zip(foreign, replies, strict=True))
    counts = Counter(translated=0)
    for row in rows:
        if row["status"] == OK and (reply := by_text.get(row["text"])):
            row.update({"status": LLM_FAILED} if reply.fault else {"text": reply.text, "translation": reply.text})
            counts[reply.fault or "translated"] += 1
    schema = shard.schema.append(pa.field("translation", pa.string()))
    pq.write_table(pa.Table.from_pylist(rows, schema), work.out / ROWS_FILE)
    return Report(counts=dict(counts))


def _translation(chat: Chat, prompts: Mapping[str, Any], text: str) -> Reply:
    reply = chat.ask(prompts["system"], prompts["ask"].format(text=quoted(text)), max_tokens=prompts["max_tokens"])
    reply = new_text(reply, text)
    return Reply(fault="still_not_english") if not_english([reply.text])[0] else reply
