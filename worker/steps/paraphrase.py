"""New training rows from an LLM, in three turns: the task, how a text earns its labels, and then its paraphrase."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import pyarrow.parquet as pq

from pctl.shared.labels.label_set import fold
from pctl.shared.params.augment import ParaphraseParams, ParaphraseRequests
from pctl.shared.params.common import Report
from pctl.worker.augment.new_rows import Row, row_seed, write_new_rows
from pctl.worker.models.llm.chat import Chat, quoted
from pctl.worker.models.llm.replies import Reply, new_text
from pctl.worker.work import Work

_ASSENT = "Understood."
"""Stands in for an empty reply in the middle of a conversation, which some endpoints would reject."""


def run(work: Work[ParaphraseParams]) -> Report:
    rows = pq.read_table(work.inputs["rows"]).to_pylist()
    seen = {_wording(row["text"]) for row in rows}
    made, faults = [], Counter[str]()
    for row, replies in zip(rows, _converse(work, rows), strict=True):
        for reply in replies:
            if fault := reply.fault or ("copied" if _is_a_copy(reply.text, row["text"], seen) else None):
                faults[fault] += 1
            else:
                seen.add(_wording(reply.text))
                made.append((row, reply.text))
    return Report(counts={"paraphrases": write_new_rows(work.out, "paraphrase", made), **faults})


def _converse(work: Work[ParaphraseParams], rows: list[Row]) -> list[list[Reply]]:
    if not rows:
        return []
    settings, prompts = work.params.settings, work.params.prompts
    with Chat(work.llm, work.params.llm, work.checkpoints, work.save_checkpoint) as chat:
        # The first turn is about no row, so all of them share it.
        opening = [prompts["system"], prompts["task"].format(definitions=work.params.definitions)]
        opening.append(chat.ask(*opening, max_tokens=prompts["max_tokens"]).answer or _ASSENT)
        return chat.each(partial(_copies, chat, settings, prompts, opening), rows, work.progress)


def _copies(
    chat: Chat, settings: ParaphraseRequests, prompts: Mapping[str, Any], opening: list[str], row: Row
) -> list[Reply]:
    ask = partial(chat.ask, *opening, max_tokens=prompts["max_tokens"])
    labels = "\n".join(f"- {label}" for label in row["labels"])
    question = prompts["explain"].format(text=quoted(row["text"]), labels=labels)
    explanation = ask(question, seed=row_seed(settings.seed, row))
    if explanation.fault in ("rejected", "refused"):
        return [explanation] * settings.copies
    turns = question, explanation.answer or _ASSENT, prompts["rewrite"]
    seeds = [row_seed(settings.seed, row, copy) for copy in range(settings.copies)]
    return [new_text(ask(*turns, temperature=settings.temperature, seed=seed), row["text"]) for seed in seeds]


def _is_a_copy(text: str, source: str, seen: set[str]) -> bool:
    """Also when words were only put around the source, unless it is so short that any paraphrase may hold it."""
    new, old = _wording(text), _wording(source)
    return new in seen or (len(old.split()) > 3 and old in new)


def _wording(text: str) -> str:
    return " ".join(re.findall(r"\w+", fold(text)))
