"""The label names as tokens: the targets to train on, and the trie that decoding is held to."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from pctl.shared.errors import StepError
from pctl.shared.params.t5 import NONE

Tokens = tuple[int, ...]
Floats = NDArray[np.float64]

_END = -1
"""In the trie, a comma or the end of the list. It tells a name from a longer one that starts with it."""


class Names:
    """Labels go by their numbers. `none` has the number after the last label's."""

    def __init__(self, names: Sequence[str], tokenizer: PreTrainedTokenizerBase) -> None:
        self.none = len(names)
        self.tokens: list[Tokens] = list(map(tuple, tokenizer([*names, NONE], add_special_tokens=False)["input_ids"]))
        self.comma: int = tokenizer.get_vocab()[","]
        self.eos: int = tokenizer.eos_token_id
        for name, tokens in zip(names, self.tokens, strict=False):
            if not tokens or {*tokenizer.all_special_ids, self.comma} & set(tokens) or self.tokens.count(tokens) > 1:
                raise StepError(f"This base cannot spell {name!r}. Give that label an English name under lora.names.")
        self._paths = [(*tokens, _END) for tokens in self.tokens]
        children = defaultdict(set)
        for path in self._paths:
            for depth, token in enumerate(path):
                children[path[:depth]].add(token)
        self.forks = sorted(prefix for prefix, tokens in children.items() if len(tokens) > 1 or not prefix)
        """The starts of names after which there is a choice. Everywhere else the next token is forced."""
        self.stems = sorted({fork[:depth] for fork in self.forks for depth in range(1, len(fork) + 1)})
        """What the decoder must be fed to reach every fork, each after its own start."""
        choices = sorted({token for fork in self.forks for token in children[fork]} - {_END})
        self.columns = [*choices, self.comma, self.eos]
        """The only tokens whose logits constrained decoding needs."""
        column = {token: number for number, token in enumerate([*choices, _END])}
        self._allowed = np.array([[token in children[fork] for token in column] for fork in self.forks])
        edges = [
            (label, number, column[path[len(fork)]])
            for label, path in enumerate(self._paths)
            for number, fork in enumerate(self.forks)
            if path[: len(fork)] == fork
        ]
        self._edges = np.array(edges).T

    def target(self, labels: Sequence[int]) -> list[int]:
        tokens = [token for label in labels or [self.none] for token in (*self.tokens[label], self.comma)]
        return [*tokens[:-1], self.eos]

    def excused(self, labels: Sequence[int], unknown: Collection[int]) -> Iterator[tuple[int, int]]:
        """The places in `target(labels)`, each with a token that leads to unknown labels only and so is not wrong."""
        known = [path for label, path in enumerate(self._paths) if label not in unknown or label in labels]
        start = 0
        for label in labels or [self.none]:
            path = self._paths[label]
            for depth in range(len(path)):
                rivals = {self._paths[other][depth] for other in unknown if self._paths[other][:depth] == path[:depth]}
                rivals -= {_END, *(other[depth] for other in known if other[:depth] == path[:depth])}
                yield from ((start + depth, token) for token in rivals)
            start += len(path)

    def log_chances(self, logits: Floats) -> Floats:
        """From the logits at the forks, forks by columns, the log-probability that each name comes next."""
        logits = np.column_stack([logits[:, :-2], np.logaddexp(logits[:, -2], logits[:, -1])])
        logits = np.where(self._allowed, logits, -np.inf)
        steps = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        labels, forks, columns = self._edges
        return np.bincount(labels, weights=steps[forks, columns]).astype(np.float64)
