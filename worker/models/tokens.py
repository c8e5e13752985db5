"""From texts to rows of token ids that a model has room for."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, pre_tokenizers

from pctl.shared.spans.words import words
from pctl.worker.models.loading import Model

Row = NDArray[np.int64]
"""Token ids, with the special tokens that open and close them."""

_TEXTS_AT_ONCE = 256
"""The tokenizer keeps hundreds of bytes for each token of the texts that it is given."""


class Tokens:
    def __init__(self, tokenizer: Any, model: Model, max_tokens: int) -> None:
        """This changes `tokenizer`, so save it first."""
        self._tokenizer = tokenizer
        _break_typed_specials(tokenizer)
        framed, bare = tokenizer.encode("a"), tokenizer.encode("a", add_special_tokens=False)
        start = framed.index(bare[0])
        self.opening: list[int] = framed[:start]
        self.closing: list[int] = framed[start + len(bare) :]
        self.max_tokens: int = min(max_tokens, tokenizer.model_max_length, _positions(model) or max_tokens)
        self._room = self.max_tokens - len(self.opening) - len(self.closing)

    @cached_property
    def identity(self) -> object:
        """Equal only where every text gives equal rows."""
        backend = getattr(self._tokenizer, "backend_tokenizer", None)
        return (backend.to_str(), self.max_tokens) if backend else id(self)

    def beginnings(self, texts: Sequence[str]) -> list[Row]:
        """The first window of each text."""
        return [self._window(ids, 0) for ids, _ in self._encode(texts)]

    def windows(self, texts: Sequence[str]) -> Iterator[list[Row]]:
        """For each text, windows that cover it. They overlap by a quarter or more, so a phrase is whole in one."""
        for ids, _ in self._encode(texts):
            yield [self._window(ids, start) for start in self._starts(len(ids))]

    def word_windows(self, texts: Sequence[str]) -> Iterator[list[tuple[Row, Row]]]:
        """As `windows`, each with the number of every token's word. That is -1 for the special tokens."""
        before, after = [-1] * len(self.opening), [-1] * len(self.closing)
        for text, (ids, offsets) in zip(texts, self._encode(texts, with_offsets=True), strict=True):
            starts = [start for start, _ in words(text)]
            # By its last character, since a token may begin with the space before its word.
            numbers = [bisect_left(starts, end) - 1 for _, end in offsets] or [-1] * len(ids)
            yield [
                (self._window(ids, start), np.array(before + numbers[start : start + self._room] + after))
                for start in self._starts(len(ids))
            ]

    def _starts(self, length: int) -> tuple[int, ...]:
        last = max(0, length - self._room)
        return (*range(0, last, max(1, self._room * 3 // 4)), last)

    def _window(self, ids: list[int], start: int) -> Row:
        return np.array(self.opening + ids[start : start + self._room] + self.closing, dtype=np.int64)

    def _encode(
        self, texts: Sequence[str], *, with_offsets: bool = False
    ) -> Iterator[tuple[list[int], list[tuple[int, int]]]]:
        with_offsets = with_offsets and self._tokenizer.is_fast  # The others have none.
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            # The tokenizer refuses half an emoji, which a Python string can hold.
            whole = [text.encode(errors="replace").decode() for text in texts[start : start + _TEXTS_AT_ONCE]]
            found = self._tokenizer(
                whole,
                add_special_tokens=False,
                split_special_tokens=True,
                return_attention_mask=False,
                return_offsets_mapping=with_offsets,
                verbose=False,
            )
            offsets = found["offset_mapping"] if with_offsets else [[]] * len(whole)
            yield from zip(found["input_ids"], offsets, strict=True)


def first_position(model: Model) -> int:
    """RoBERTa's positions start after its padding index, and BERT's at 0."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else int(padding) + 1


def _positions(model: Model) -> int:
    """0 where the architecture sets no limit."""
    return max(0, int(getattr(model.config, "max_position_embeddings", 0)) - first_position(model))


def _break_typed_specials(tokenizer: Any) -> None:
    """Cut a typed `<s>` after its first character.

    `split_special_tokens` is not enough for XLM-R and DeBERTa, whose vocabularies also hold it as an ordinary piece.
    """
    backend = getattr(tokenizer, "backend_tokenizer", None)
    patterns = [f"{re.escape(name[0])}(?={re.escape(name[1:])})" for name in tokenizer.all_special_tokens if name[1:]]
    if backend is not None and patterns:
        cut = pre_tokenizers.Split(Regex("|".join(patterns)), "merged_with_previous")
        earlier = [] if backend.pre_tokenizer is None else [backend.pre_tokenizer]
        backend.pre_tokenizer = pre_tokenizers.Sequence([*earlier, cut])
