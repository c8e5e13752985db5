"""The Parquet tables that pass between steps."""

import pyarrow as pa

ROWS_FILE = "rows.parquet"
SCORES_FILE = "scores.parquet"
SPANS_FILE = "spans.parquet"
VOTES_FILE = "votes.parquet"
PACK_FILE = "pack.parquet"
THRESHOLDS_FILE = "thresholds.json"

OK = "ok"
EMPTY = "empty"
DAMAGED = "damaged"
NOT_ENGLISH = "not_english"
LLM_FAILED = "llm_failed"
LEFT_OUT = "left_out"

PSEUDO_LABELS = "pseudo-labels"
OCR_METHOD = "ocr"

GIVEN_TEXT = "given:text"
"""Among the kept columns of a job with spans: the text before it was cleaned, in which their offsets count."""

SHARD = pa.schema([("id", pa.string()), ("text", pa.string()), ("status", pa.string())])
"""Rows to score. A row whose status is not `ok` keeps its place, and is given no scores.

`translate` gives a shard with a column more, `translation`: null, or the English that has replaced `text`.

A member's scores for a shard have one row for each of its rows, and one float32 column for each label, named after it.
A row that was not scored is null in every column.

A shard's votes have `id`, `status`, `scores` (a struct with one float32 for each label, null unless the status is
`ok`), and `translation` if the shard has it.
"""

PICTURE = "picture"
"""The column of a picture's SHA-256. In a shard it is null for a row that has no picture."""
UNREADABLE = "unreadable"
"""In place of the hash of a picture that is missing, a URL or no picture at all."""
OCR_TEXT = "ocr_text"
"""The column of the text in a picture. It is null where the picture could not be read."""

PACK = pa.schema([(PICTURE, pa.string()), ("content", pa.binary())])
READINGS = pa.schema([(PICTURE, pa.string()), (OCR_TEXT, pa.string())])
PICTURE_SHARD = pa.unify_schemas([SHARD, READINGS])
"""A shard whose `text` is each row's caption and then its `ocr_text`. Its votes have `ocr_text` too."""

TRAINING = pa.schema(
    [
        ("id", pa.string()),
        ("text", pa.string()),
        ("labels", pa.list_(pa.string())),
        ("unknown", pa.list_(pa.string())),  # Neither given nor ruled out: masked out of the loss.
        ("method", pa.string()),  # How the row was made, or null for a row of the user's.
        ("source", pa.string()),  # The id of the row that it was made from.
    ]
)
