import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.params.scoring import VoteSettings
from pctl.worker.models.encoder.scorer import Encoders
from pctl.worker.steps import finetune
from pctl.worker.work import Pretrained, no_progress
from tests.steps import run_step
from tests.tiny import KEYWORDS, QUICK, keyword_rows, tiny_encoder, training_file
from tests.worker.models.encoder.test_steps import LABELS, fit


def spans_of(member, texts):
    vote = VoteSettings(labels=LABELS, spans=True)
    scorer = Encoders([member], "fp32", None)
    with_spans, without = (scorer.score(texts, each, no_progress) for each in (vote, VoteSettings(labels=LABELS)))
    np.testing.assert_allclose(with_spans.by_member, without.by_member, atol=1e-5)
    return with_spans.spans.to_pylist()


def marked_words(member, text, label):
    spans = [span for span in spans_of(member, [text])[0] if LABELS[span["label"]] == label]
    return [text.split()[span["first"] : span["last"] + 1] for span in spans]


def teach(folder, family, rows):
    spans = [
        {
            "text": row["text"],
            "spans": [
                {"label": label, "start": (start := max(0, row["text"].find(KEYWORDS[label]))), "end": start + 3}
                for label in row["labels"]
            ],
        }
        for row in rows
    ]
    pq.write_table(pa.Table.from_pylist(spans), folder / "spans")
    (out := folder / "out").mkdir()
    return out, run_step(
        finetune,
        {"settings": QUICK, "seed": 1, "labels": LABELS, "span_weight": 1},
        inputs={"rows": training_file(folder / "rows", rows), "spans": folder / "spans"},
        out=out,
        base=Pretrained(location=str(tiny_encoder(folder / "base", family))),
    )


@pytest.fixture(scope="module", params=["roberta", "deberta-v2"])
def taught(request, tmp_path_factory):
    member, report = teach(tmp_path_factory.mktemp("spans"), request.param, keyword_rows())
    assert not report.underfits
    return member


def test_a_member_that_can_learn_nothing_underfits_though_it_has_spans(tmp_path):
    rows = [row | {"text": "cat"} for row in keyword_rows(64)]
    assert teach(tmp_path, "roberta", rows)[1].underfits


@settings(max_examples=8)
@given(st.integers(0, 150), st.integers(0, 60), st.sampled_from([" ", "\n\n", " \t "]))
def test_a_taught_member_marks_the_keyword_in_whichever_window_it_lies(taught, before, after, space):
    text = space.join(["so", *["cat"] * before, "CROOK", *["dog"] * after])
    assert marked_words(taught, text, "Smears") == [["CROOK"]]


@pytest.mark.parametrize(
    ("family", "pooling"),
    [
        ("roberta", "tokens"),
        ("bert", "first"),
        ("distilbert", "first"),
        ("modernbert", "first"),
        ("modernbert", "tokens"),
    ],
)
def test_a_member_that_was_taught_no_spans_gives_its_best_evidence_and_the_same_scores(tmp_path, family, pooling):
    member, _ = fit(finetune, tiny_encoder(tmp_path / "base", family), pooling=pooling, epochs=6)
    found = marked_words(member, "so the cat crook ran on", "Smears")
    assert found
    assert pooling == "first" or any("crook" in words for words in found)
