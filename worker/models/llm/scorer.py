"""The zero-shot baseline: an LLM that is given only the labels' meanings, and says yes (1) or no (0) to each."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pctl.shared.labels.label_set import fold
from pctl.shared.params.augment import ZeroShotSettings
from pctl.shared.records.member import MemberCard
from pctl.worker.models.llm.chat import Chat, quoted
from pctl.worker.models.llm.replies import Reply
from pctl.worker.models.members import LoadOptions, Probabilities, SingleScorer
from pctl.worker.work import Progress


class ZeroShot(SingleScorer):
    def __init__(self, card: MemberCard, open_chat: Callable[[str], Chat]) -> None:
        """`open_chat` is given the LLM's name."""
        super().__init__(card, "llm")
        self._settings, self._open_chat = ZeroShotSettings.model_validate(card.settings), open_chat

    def probabilities(self, texts: Sequence[str], progress: Progress) -> Probabilities:
        with self._open_chat(self._settings.llm) as chat:
            return np.array(chat.each(partial(self._score_one, chat), texts, progress), np.float32)

    def _score_one(self, chat: Chat, text: str) -> list[float]:
        prompts = self._settings.prompts
        system = prompts["system"].format(definitions=self._settings.definitions)
        reply = chat.ask(system, prompts["ask"].format(text=quoted(text)), max_tokens=prompts["max_tokens"])
        named = named_labels(reply, self.card.labels)
        return [np.nan if named is None else float(label in named) for label in self.card.labels]


def load(folders: Sequence[Path], options: LoadOptions) -> ZeroShot:
    return ZeroShot(
        MemberCard.read(folders[0]), partial(Chat, options.llm, checkpoints={}, save_checkpoint=lambda path: None)
    )


def named_labels(reply: Reply, labels: Sequence[str]) -> set[str] | None:
    """The labels on lines that hold only names, so that "no Doubt here" gives none. None without such a line."""
    if reply.fault:
        return None
    spellings = _spellings(labels)
    # The longest first, since one name may hold another, or a comma.
    name = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(spellings, key=len, reverse=True)))})(?!\w)")
    found: list[str] = []
    for line in map(_plain, reply.answer.splitlines()):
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
