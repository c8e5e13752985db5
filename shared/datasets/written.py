"""The corpus that comes with pctl: meme-like texts with spans of the 20 techniques, and ordinary posts with none.

A language model wrote and labelled every row. Its people and parties are invented.
"""

import json
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from pctl.shared.records.schemas import TRAINING
from pctl.shared.spans.words import Span

FILE = Path(__file__).with_name("written.jsonl")


class WrittenCorpus(NamedTuple):
    rows: pa.Table
    """TRAINING rows, of which the first 300 are ordinary posts and rare techniques by turns."""
    spans: dict[str, list[Span]]
    """By their row's text."""


def written_corpus() -> WrittenCorpus:
    records = [json.loads(line) for line in FILE.read_bytes().splitlines()]
    spans = {record["text"]: [Span(**span) for span in record["labels"]] for record in records if record["labels"]}
    rows = [
        record | {"labels": list(dict.fromkeys(span["label"] for span in record["labels"])), "unknown": []}
        for record in records
    ]
    return WrittenCorpus(pa.Table.from_pylist(rows, TRAINING), spans)
