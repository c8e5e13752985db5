"""New training rows from an LLM, in three turns: the task, how a text earns its labels, and then its paraphrase."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

import pyarrow.parquet as pq

from pctl.shared.labels.label_set import fold
from pctl.shared.params.augment import LlmReport, ParaphraseParams, ParaphrasePrompts
from pctl.worker.augment.new_rows import Row, row_seed, write_new_rows
from pctl.worker.models.llm.chat import Chat, Question, quoted
from pctl.worker.models.llm.replies import TEXT_SCHEMA, Reply, read_text
from pctl.worker.work import Work

_CONTROL = {"text": "Our wonderful library opens at nine on Monday.", "labels": ["Loaded Language"]}
_CONTROL_EXPLANATION = 'The word "wonderful" stirs feelings.'


def run(work: Work[ParaphraseParams]) -> LlmReport:
    rows = pq.read_table(work.inputs["rows"]).to_pylist()
    seen = {_wording(row["text"]) for row in rows}
    made, faults, copied = [], Counter[str](), Counter[str]()
    for row, replies in zip(rows, _converse(work, rows), strict=True):
        for reply in replies:
            if reply.fault:
                faults[reply.fault] += 1
            elif _is_a_copy(reply.text, row["text"], seen):
                copied["copied"] += 1
            else:
                seen.add(_wording(reply.text))
                made.append((row, reply.text))
    counts = {"paraphrases": write_new_rows(work.out, "paraphrase", made), **copied, **faults}
    asked = len(rows) * work.params.settings.copies
    return LlmReport(rows=asked, asked=asked, failed=faults.total(), faults=faults, counts=counts)


def _converse(work: Work[ParaphraseParams], rows: list[Row]) -> list[list[Reply]]:
    if not rows:
        return []
    prompts = work.params.prompts
    with Chat(work.llm, work.params.llm, work.checkpoints, work.save_checkpoint) as chat:
        # The first turn is about no row, so all of them share it.
        task = prompts.task.format(definitions=work.params.definitions)
        first = Question(system=prompts.system, turns=[task], max_tokens=prompts.max_tokens)
        opening = replace(first, turns=[task, chat.ask_harmless(first).text])
        control = _rewrite(prompts, _explain(prompts, opening, _CONTROL), _CONTROL_EXPLANATION)
        return chat.each(partial(_copies, chat, work.params, opening), rows, control, work.progress)


def _copies(chat: Chat, params: ParaphraseParams, opening: Question, row: Row) -> list[Reply]:
    settings = params.settings
    explain = replace(_explain(params.prompts, opening, row), seed=row_seed(settings.seed, row))
    explanation = chat.ask(explain)
    if explanation.fault:
        return [explanation] * settings.copies
    rewrite = replace(_rewrite(params.prompts, explain, explanation.text), temperature=settings.temperature)
    return [chat.ask(replace(rewrite, seed=row_seed(settings.seed, row, copy))) for copy in range(settings.copies)]


def _explain(prompts: ParaphrasePrompts, opening: Question, row: Row) -> Question:
    labels = "\n".join(f"- {label}" for label in row["labels"])
    return replace(opening, turns=[*opening.turns, prompts.explain.format(text=quoted(row["text"]), labels=labels)])


def _rewrite(prompts: ParaphrasePrompts, explain: Question, explanation: str) -> Question:
    return replace(explain, turns=[*explain.turns, explanation, prompts.rewrite], schema=TEXT_SCHEMA, read=read_text)


def _is_a_copy(text: str, source: str, seen: set[str]) -> bool:
    """Also when words were only put around the source, unless it is so short that any paraphrase may hold it."""
    new, old = _wording(text), _wording(source)
    return new in seen or (len(old.split()) > 3 and old in new)


def _wording(text: str) -> str:
    return " ".join(re.findall(r"\w+", fold(text)))
