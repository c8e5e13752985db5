"""Keeping the rows that a model is judged on out of what it learns from."""

from itertools import compress

import pyarrow as pa

from pctl.shared.labels import fold
from pctl.shared.tables.schemas import PSEUDO_LABELS


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing or punctuation."""
    folded = fold(text)
    return "".join(filter(str.isalnum, folded)) or folded


def without(rows: pa.Table, held_out: pa.Table) -> pa.Table:
    """The TRAINING rows whose text is not in `held_out`, and that were not made from a row that is."""
    texts = set(map(fingerprint, held_out["text"].to_pylist()))
    if not texts:
        return rows
    ids, methods, sources = (rows[name].to_pylist() for name in ("id", "method", "source"))
    held = [fingerprint(text) in texts for text in rows["text"].to_pylist()]
    # Ids are not unique across files. So a source is looked for among these rows first, and only then in `held_out`.
    held_ids = set(compress(ids, held)) | (set(held_out["id"].to_pylist()) - set(ids))
    kept = [
        not is_held and (source not in held_ids or method == PSEUDO_LABELS)  # Those have their source's very text.
        for is_held, method, source in zip(held, methods, sources, strict=True)
    ]
    return rows.filter(pa.array(kept, pa.bool_()))
