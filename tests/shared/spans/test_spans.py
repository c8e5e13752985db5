from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.params.common import Preparation
from pctl.shared.plain_text import clean_text
from pctl.shared.spans.decoding import word_spans
from pctl.shared.spans.marking import mark, stretches
from pctl.shared.spans.words import Span, given_words, words
from pctl.shared.stats.span_f1 import span_scores
from pctl.shared.tables.cells import as_string

LABELS = persuasion_labels()
HIERARCHY = Hierarchy(LABELS)
PIECES = [
    "a",
    "B",
    "\\",
    "n",
    "N",
    "\\n",
    " ",
    "\n",
    "\r\n",
    "\xa0",
    "\u2000",
    "e\u0301",
    "\u0303",
    "\u0130",
    "\ud83d",
    "!",
    "\x1f",
]
texts = st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.text(max_size=30)


@given(texts, st.booleans(), st.booleans())
def test_a_word_keeps_its_number_on_the_way_to_the_tokenizer(text, lowercase, collapse):
    preparation = Preparation(lowercase=lowercase, collapse_whitespace=collapse)

    def prepared(part):
        return preparation.prepare(clean_text(as_string(part)))

    whole = prepared(text)
    assert [prepared(text[start:end]) for start, end in given_words(text)] == [
        whole[start:end] for start, end in words(whole)
    ]


def runs_by_hand(evidence):
    shares = evidence / evidence.max()
    if len(shares) == 1 or np.sort(shares)[:-1].mean() >= 0.35:
        return [(0, len(shares) - 1, 1)]
    runs = [list(run) for is_inside, run in groupby(range(len(shares)), lambda word: shares[word] >= 0.5) if is_inside]
    return [(run[0], run[-1], shares[run].max()) for run in runs if shares[run].max() >= 0.7]


@given(
    st.lists(
        st.lists(st.tuples(*[st.sampled_from([0.011, 0.013, 0.61, 0.97])] * 2), min_size=1, max_size=9), max_size=4
    )
)
def test_decoding_many_texts_at_once_gives_each_labels_runs(evidence):
    evidence = [np.array(each, np.float32) for each in evidence]
    for each, spans in zip(evidence, word_spans(evidence).to_pylist(), strict=True):
        expected = [(label, *run) for label in range(2) for run in runs_by_hand(each[:, label])]
        assert [tuple(span.values()) for span in spans] == expected


def test_given_labels_get_their_words_without_clinging_punctuation_and_a_group_its_likeliest_labels():
    text, smears, doubt = ' He is\\na "CROOK"!  So', LABELS.names.index("Smears"), LABELS.names.index("Doubt")
    evidence, probabilities = np.ones((5, 20), np.float32), np.full((1, 20), 0.1)
    evidence[:, smears], probabilities[0, smears] = [0.8, 0.01, 0.01, 1, 0.01], 0.5
    is_given = np.array([[node in ("Smears", "Doubt", "Ethos") for node in HIERARCHY.nodes]])
    [spans] = mark([text], word_spans([evidence]), probabilities, is_given, HIERARCHY)
    assert all(text[span["start"] : span["end"]] == span["text"] for span in spans)
    assert sorted((span["label"], span["text"], span["score"]) for span in spans) == [
        ("Doubt", text[1:], probabilities[0, doubt]),
        *((label, *span) for label in ("Ethos", "Smears") for span in (("CROOK", 0.5), ("He", 0.4))),
    ]
    assert {span["text"] for span in mark([text], None, probabilities, is_given, HIERARCHY)[0]} == {text[1:]}
    assert stretches("a b c", [{"start": 2, "end": 3}]) == [("a ", False), ("b", True), (" c", False)]


def test_the_official_measure_gives_part_credit_and_merges_overlaps():
    gold = [[Span("A", 0, 10), Span("B", 0, 4)], []]
    predicted = [[Span("A", 5, 12), Span("A", 10, 25), Span("C", 0, 4)], [Span("A", 0, 1)]]
    precision, recall = 5 / 20 / 3, 5 / 10 / 2
    assert span_scores(predicted, gold) == pytest.approx(
        (2 * precision * recall / (precision + recall), precision, recall)
    )
    assert span_scores(gold, gold) == (1, 1, 1)
