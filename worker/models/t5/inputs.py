"""From texts to the encoder's tokens."""

from collections.abc import Sequence
from typing import Any

from pctl.shared.errors import StepError
from pctl.shared.params.t5 import Lora
from pctl.worker.models.tokens import Tokens

_LEAST_ROOM = 4
"""Tokens for a piece of the text and its end mark."""


class Inputs:
    """Each window starts with the written prompt, or else leaves room for the soft tokens that replace it."""

    def __init__(self, tokenizer: Any, t5: Any, settings: Lora, soft_tokens: int) -> None:
        self._prompt: list[int] = [] if soft_tokens else prompt_tokens(tokenizer, settings)
        taken = soft_tokens + len(self._prompt)
        if settings.max_tokens < taken + _LEAST_ROOM:
            raise StepError(f"The prompt's {taken} tokens leave no room for the text. Raise lora.max_tokens.")
        self._tokens = Tokens(tokenizer, t5, settings.max_tokens - taken)

    def beginnings(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._prompt + row.tolist() for row in self._tokens.beginnings(texts)]

    def windows(self, texts: Sequence[str]) -> list[list[list[int]]]:
        return [[self._prompt + row.tolist() for row in rows] for rows in self._tokens.windows(texts)]


def prompt_tokens(tokenizer: Any, settings: Lora) -> list[int]:
    tokens: list[int] = tokenizer.encode(settings.prompt.strip(), add_special_tokens=False)
    return tokens
