"""The paper's decoding: the likeliest token of the whole vocabulary, up to a limit. A label is given or it is not."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from transformers import PreTrainedTokenizerBase

from pctl.worker.models.t5.names import Floats, Names
from pctl.worker.models.t5.network import Decoder

INVALID, REPEATED, CUT_OFF = "invalid names dropped", "repeated names dropped", "lists cut off"


def generate(decoder: Decoder, eos: int, limit: int) -> list[list[int]]:
    written: list[list[int]] = [[] for _ in range(decoder.rows)]
    last = {row: decoder.begin(row) for row in range(decoder.rows)}
    while last:
        tokens = dict(zip(last, decoder.logits(list(last.values())).argmax(dim=1).tolist(), strict=True))
        for row, token in tokens.items():
            written[row].append(token)
        going = [row for row, token in tokens.items() if token != eos and len(written[row]) < limit]
        last = {row: decoder.add(row, last[row], [tokens[row]]) for row in going}
    return written


def read(written: list[list[int]], names: Names, tokenizer: PreTrainedTokenizerBase) -> tuple[Floats, Counter[str]]:
    """Rows by labels, 1 or 0, and what had to be dropped."""
    spellings = tokenizer.batch_decode([list(tokens) for tokens in names.tokens])
    numbers = {name.strip(): label for label, name in enumerate(spellings)}
    given = np.zeros((len(written), names.none + 1))
    counts: Counter[str] = Counter()
    for row, text in enumerate(tokenizer.batch_decode(written, skip_special_tokens=True)):
        given[row, _labels(text, numbers, counts, cut_off=written[row][-1] != names.eos)] = 1
    return given[:, :-1], counts


def _labels(text: str, numbers: Mapping[str, int], counts: Counter[str], *, cut_off: bool) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if cut_off and parts[-1] not in numbers:
        parts.pop()
    valid = [numbers[part] for part in parts if part in numbers]
    counts.update({INVALID: len(parts) - len(valid), REPEATED: len(valid) - len(set(valid)), CUT_OFF: int(cut_off)})
    return valid
