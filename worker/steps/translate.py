"""Put the rows of a shard that are not English into English."""

from collections import Counter
from itertools import compress

import pyarrow as pa
import pyarrow.parquet as pq

from pctl.shared.language import not_english
from pctl.shared.params.augment import LlmReport, TranslateParams, TranslatePrompts
from pctl.shared.records.schemas import LLM_FAILED, OK, ROWS_FILE
from pctl.worker.models.llm.chat import Chat, Question, quoted
from pctl.worker.models.llm.replies import TEXT_SCHEMA, Reply, read_text
from pctl.worker.work import Work

_CONTROL = "La biblioteca abre el lunes a las nueve de la mañana."


def run(work: Work[TranslateParams]) -> LlmReport:
    shard = pq.read_table(work.inputs["rows"])
    rows = shard.to_pylist()
    texts = list(dict.fromkeys(row["text"] for row in rows if row["status"] == OK))
    foreign = list(compress(texts, not_english(texts)))
    control, *questions = (_question(work.params.prompts, text) for text in (_CONTROL, *foreign))
    with Chat(work.llm, work.params.llm, work.checkpoints, work.save_checkpoint) as chat:
        replies = chat.ask_each(questions, control, work.progress)
    by_text = dict(zip(foreign, replies, strict=True))
    with_text = sum(row["status"] == OK for row in rows)
    counts = Counter(translated=0)
    for row in rows:
        if row["status"] == OK and (reply := by_text.get(row["text"])):
            row.update({"status": LLM_FAILED} if reply.fault else {"text": reply.text, "translation": reply.text})
            counts[reply.fault or "translated"] += 1
    schema = shard.schema.append(pa.field("translation", pa.string()))
    pq.write_table(pa.Table.from_pylist(rows, schema), work.out / ROWS_FILE)
    faults = {fault: count for fault, count in counts.items() if fault != "translated"}
    return LlmReport(rows=with_text, asked=counts.total(), failed=sum(faults.values()), faults=faults, counts=counts)


def _question(prompts: TranslatePrompts, text: str) -> Question:
    turns = [prompts.ask.format(text=quoted(text))]
    return Question(system=prompts.system, turns=turns, max_tokens=prompts.max_tokens, schema=TEXT_SCHEMA, read=_read)


def _read(answer: str) -> Reply:
    reply = read_text(answer)
    return Reply(fault="still_not_english") if not_english([reply.text])[0] else reply
