"""The zero-shot baseline: an LLM that is given only the labels' meanings, and says yes (1) or no (0) to each."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pctl.shared.errors import StepError
from pctl.shared.labels.label_set import fold
from pctl.shared.params.augment import LlmReport, ZeroShotSettings
from pctl.shared.records.member import MemberCard
from pctl.shared.settings import Llm
from pctl.worker.models.llm.chat import Chat, Question, quoted
from pctl.worker.models.llm.replies import Reply, json_object, object_schema
from pctl.worker.models.members import LoadOptions, Probabilities, SingleScorer
from pctl.worker.work import Progress

_CONTROL = "The library opens at nine on Monday."


class ZeroShot(SingleScorer):
    def __init__(self, card: MemberCard, open_chat: Callable[[str], Chat]) -> None:
        """`open_chat` is given the LLM's name."""
        super().__init__(card, "llm")
        self._settings, self._open_chat = ZeroShotSettings.model_validate(card.settings), open_chat
        self._system = self._settings.prompts.system.format(definitions=self._settings.definitions)
        names = {"type": ["array", "null"], "items": {"type": "string", "enum": list(card.labels)}}
        self._schema = object_schema("labels", names) if self._settings.prompts.structured else None

    def probabilities(self, texts: Sequence[str], progress: Progress) -> Probabilities:
        with self._open_chat(self._settings.llm) as chat:
            replies = chat.ask_each(list(map(self._question, texts)), self._question(_CONTROL), progress)
        self.counts.update(reply.fault for reply in replies if reply.fault)
        return np.array(list(map(self._scores, replies)), np.float32)

    def _question(self, text: str) -> Question:
        prompts = self._settings.prompts
        return Question(
            system=self._system,
            turns=[prompts.ask.format(text=quoted(text))],
            max_tokens=prompts.max_tokens,
            schema=self._schema,
            read=self._read,
        )

    def _read(self, answer: str) -> Reply:
        if json_object(answer) == {"labels": None}:
            return Reply(fault="refused")
        return Reply(fault="malformed") if named_labels(answer, self.card.labels) is None else Reply(text=answer)

    def _scores(self, reply: Reply) -> list[float]:
        named = named_labels(reply.text, self.card.labels)
        return [np.nan if named is None else float(label in named) for label in self.card.labels]


class _WithoutJob(ZeroShot):
    """For `pctl.load` and `pctl predict`. The replies of a call that raised are kept until a call succeeds."""

    def __init__(self, card: MemberCard, llm: Llm | None) -> None:
        self._replies: dict[str, Reply] = {}
        super().__init__(card, partial(Chat, llm, checkpoints={}, save_checkpoint=None, replies=self._replies))

    def probabilities(self, texts: Sequence[str], progress: Progress) -> Probabilities:
        scores = super().probabilities(texts, progress)
        # A few texts get their own status, as they would in a small shard of a job.
        if problem := LlmReport(asked=len(texts), failed=self.counts.total(), faults=self.counts).problem:
            raise StepError(problem)
        self._replies.clear()
        return scores


def load(folders: Sequence[Path], options: LoadOptions) -> ZeroShot:
    return _WithoutJob(MemberCard.read(folders[0]), options.llm)


def named_labels(answer: str, labels: Sequence[str]) -> set[str] | None:
    """The labels in a JSON list, or on lines that hold only names, so that "no Doubt here" gives none.

    None if the answer has neither. The cards of releases 0.1 and 0.2 ask for lines.
    """
    match json_object(answer):
        case {"labels": list(names)}:
            answer = "\n".join(map(str, names)) if names else "none"
    spellings = _spellings(labels)
    # The longest first, since one name may hold another, or a comma.
    name = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(spellings, key=len, reverse=True)))})(?!\w)")
    found: list[str] = []
    for line in map(_plain, answer.splitlines()):
        if found and line.rstrip("*").endswith(":"):
            break  # Another list starts, such as that of the labels which do not apply.
        if not any(map(str.isalpha, name.sub("", line).removeprefix("labels:"))):
            found += ["none"] if line == "[]" else name.findall(line)
    return {label for spelling in found if (label := spellings[spelling])} if found else None


def _spellings(labels: Sequence[str]) -> dict[str, str | None]:
    """Each name, and each part of it that no other name has: an LLM shortens "Name calling/Labeling"."""
    parts = [(part.strip(), label) for label in labels for part in re.split(r"[/,()]", _plain(label))]
    counts = Counter(part for part, _ in parts)
    short = {part: label for part, label in parts if part and counts[part] == 1}
    return {**short, "none": None, **{_plain(label): label for label in labels}}


def _plain(text: str) -> str:
    return fold(text).replace("\u2019", "'").replace("é", "e")
