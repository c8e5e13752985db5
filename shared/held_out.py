"""Keeping the rows that a model is judged on out of what it learns from."""

import pyarrow as pa

from pctl.shared.labels import fold


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing or punctuation."""
    folded = fold(text)
    return "".join(filter(str.isalnum, folded)) or folded


def without(rows: pa.Table, held_out: pa.Table) -> pa.Table:
    """The TRAINING rows whose text is not in `held_out`, and that were not made from one that is."""
    texts = set(map(fingerprint, held_out["text"].to_pylist()))
    if not texts:
        return rows
    held = [fingerprint(text) in texts for text in rows["text"].to_pylist()]
    ids = {id_ for id_, is_held in zip(rows["id"].to_pylist(), held, strict=True) if is_held}
    kept = [not is_held and source not in ids for is_held, source in zip(held, rows["source"].to_pylist(), strict=True)]
    return rows.filter(pa.array(kept, pa.bool_()))
