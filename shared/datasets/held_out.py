"""Keeping the rows that a model is evaluated on out of what it learns from."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import pyarrow as pa

from pctl.shared.labels.label_set import fold
from pctl.shared.records.schemas import PSEUDO_LABELS
from pctl.shared.spec import digest

_ADDRESSES = re.compile(r"^rt (?=@)|(?:https?://|\bwww\.|\b(?:[a-z0-9-]{1,63}\.){1,3}[a-z]{2,6}/)\S+|(?<!\w)@\w+")
"""What a repost adds: links, with or without their scheme, handles, and the mark of a retweet."""


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing, punctuation, links or handles."""
    folded = fold(text)
    words = _ADDRESSES.sub("", folded) if "/" in folded or "@" in folded or "www." in folded else folded
    return "".join(filter(str.isalnum, words)) or "".join(filter(str.isalnum, folded)) or folded


def originals(rows: pa.Table) -> pa.Table:
    """The TRAINING rows that were not augmented from others."""
    return rows.filter(rows["method"].is_null())


def with_folds(rows: pa.Table, count: int) -> pa.Table:
    """The original rows with a column more, `fold`, from 0. It depends on the set of texts, and on nothing else."""
    evaluated = originals(rows)
    hashes = [digest(fingerprint(text).encode()) for text in evaluated["text"].to_pylist()]
    folds = {each: position % count for position, each in enumerate(sorted(set(hashes)))}
    return evaluated.append_column("fold", pa.array([folds[each] for each in hashes], pa.int64()))


def without(rows: pa.Table, held_out: pa.Table) -> pa.Table:
    """The TRAINING rows whose text is not in `held_out`, and that do not descend from a row that is."""
    texts = set(map(fingerprint, held_out["text"].to_pylist()))
    if not texts:
        return rows
    ids, methods, sources = (rows[name].to_pylist() for name in ("id", "method", "source"))
    held = [fingerprint(text) in texts for text in rows["text"].to_pylist()]
    # Ids are not unique across files. So a source is looked for among these rows first, and only then in `held_out`.
    held_ids = set(compress(ids, held)) | (set(held_out["id"].to_pylist()) - set(ids))
    children = defaultdict(list)
    for row, (method, source) in enumerate(zip(methods, sources, strict=True)):
        if source is not None and method != PSEUDO_LABELS:  # Those have their source's very text.
            children[source].append(row)
    while held_ids:
        for row in children.pop(held_ids.pop(), ()):
            held[row] = True
            held_ids.add(ids[row])
    return rows.filter(pa.array([not is_held for is_held in held], pa.bool_()))


def without_descendants(rows: pa.Table, held_out: pa.Table, sources: Sequence[pa.Table]) -> pa.Table:
    """As `without`, for rows that may have been augmented from those of other files."""
    rows = without(rows, held_out)
    if not held_out or rows["source"].null_count == rows.num_rows:
        return rows
    both = pa.concat_tables([*sources, rows])
    is_wanted = pa.array([False] * (both.num_rows - rows.num_rows) + [True] * rows.num_rows, pa.bool_())
    kept = without(both.append_column("wanted", is_wanted), held_out)
    return kept.filter(kept["wanted"]).drop_columns("wanted")


def set_aside(rows: pa.Table, share: float, seed: int) -> pa.Table:
    """A seeded share of the texts, each with all its repeats. Augmented rows are taken only for want of any."""
    candidates = originals(rows) or rows
    prints = list(map(fingerprint, candidates["text"].to_pylist()))
    distinct = sorted(set(prints))
    chosen = set(random.Random(seed).sample(distinct, math.ceil(round(len(distinct) * share, 6))))
    return candidates.filter(pa.array([each in chosen for each in prints], pa.bool_()))
