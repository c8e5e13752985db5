from collections import Counter

import pyarrow as pa

from pctl.shared.datasets.held_out import fingerprint, without
from pctl.shared.datasets.written import written_corpus
from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.plain_text import clean_text
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.labelled import read_training


def test_the_corpus_has_every_technique_distinct_clean_texts_and_spans_within_them():
    rows, spans = written_corpus()
    texts = rows["text"].to_pylist()
    counts = Counter(label for labels in rows["labels"].to_pylist() for label in labels)
    assert counts.keys() == set(persuasion_labels().names)
    assert min(counts.values()) >= 30
    assert len(set(map(fingerprint, texts))) == len(texts)
    assert texts == list(map(clean_text, texts))
    assert all(text[span.start : span.end].strip() and span.end <= len(text) for text in spans for span in spans[text])


def test_no_row_is_a_real_meme(real_data):
    files = [real_data / "semeval2021" / f"{name}_set_task1.txt" for name in ("training", "dev")]
    memes = pa.concat_tables(read_training(file, persuasion_labels(), Columns()) for file in files)
    assert without(written_corpus().rows, memes) == written_corpus().rows
