"""A vote on rows sorted by length, in any runtime, with the batch size and the mode that suit it best.

A runtime is a function from a member's folder and a mode to an engine. An engine is a function from batches of
`input_ids` and `attention_mask` to all their logits.
"""

import json
import math
import time

import numpy as np
from tokenizers import Tokenizer

from tests.benchmarks.clock import Lap, timed, warm_up_texts


def vote(runtime, modes, members, weights, texts, *, batch_tokens=(256, 512, 1024), trial_rows=256):
    """The inner loop's lap, from texts to the vote; the probabilities; and the mode and batch size that won."""
    tokenizers = {}
    readers = [tokenizers.setdefault((member / "tokenizer.json").read_bytes(), _Reader(member)) for member in members]
    mode, size = _choose(runtime, modes, members[0], readers[0], texts, batch_tokens, trial_rows)
    began = time.perf_counter()
    engines = [runtime(member, mode) for member in members]

    def run(texts):
        read = {reader: reader.batches(texts, size) for reader in set(readers)}
        logits = [engine(read[reader][0])[read[reader][1]] for engine, reader in zip(engines, readers, strict=True)]
        return np.average(1 / (1 + np.exp(-np.array(logits))), axis=0, weights=weights)

    run(warm_up_texts(texts))
    warm = time.perf_counter()
    scores = run(texts)
    return Lap(began, warm, time.perf_counter()), scores, f"{mode}, batches of {size}"


def whole_batches(lengths, count, size=32):
    """The numbers of about `count` rows: batches from all along the sorted order, so they need no more padding."""
    order, batches = np.argsort(lengths, kind="stable"), max(1, count // size)
    if max(count, size) >= len(order):
        return np.arange(len(order))
    starts = ((np.arange(batches) + 0.5) * len(order) / batches - size / 2).astype(int)
    return np.sort(np.concatenate([order[start : start + size] for start in starts]))


def _choose(runtime, modes, member, reader, texts, batch_tokens, trial_rows):
    lengths = list(map(len, reader.ids(texts)))
    sizes = [2 ** max(0, round(math.log2(tokens / np.mean(lengths)))) for tokens in batch_tokens]
    if len(modes) == len(sizes) == 1:
        return modes[0], sizes[0]
    trial, seconds = [texts[row] for row in whole_batches(lengths, trial_rows, max(sizes))], {}
    for mode in modes:
        engine = runtime(member, mode)
        engine(reader.batches(warm_up_texts(texts), sizes[0])[0])
        seconds |= {(mode, size): timed(engine, reader.batches(trial, size)[0])[0] for size in sizes}
        del engine
    return min(seconds, key=seconds.get)


class _Reader:
    def __init__(self, member):
        self._tokenizer = Tokenizer.from_file(str(member / "tokenizer.json"))
        self._padding = json.loads((member / "config.json").read_bytes())["pad_token_id"]

    def ids(self, texts):
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]

    def batches(self, texts, size):
        """Longest first, so that streams end together. With them, each text's place among their rows."""
        ids, batches = self.ids(texts), []
        order = np.argsort([-len(row) for row in ids], kind="stable")
        for start in range(0, len(ids), size):
            rows = [ids[number] for number in order[start : start + size]]
            mask = np.arange(len(rows[0])) < np.array(list(map(len, rows)))[:, None]
            padded = np.full(mask.shape, self._padding)
            padded[mask] = np.concatenate(rows)
            batches.append({"input_ids": padded, "attention_mask": mask.astype(np.int64)})
        return batches, order.argsort()
