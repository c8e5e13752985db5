import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pctl.shared.datasets.held_out import without
from pctl.shared.records.schemas import TRAINING
from pctl.shared.stats.voting import screened, soft_vote


def test_a_vote_is_the_weighted_mean_of_those_who_voted():
    first = np.array([[0.9, 0.0], [np.nan, np.nan], [np.nan, np.nan]], np.float32)
    second = np.array([[0.3, 0.6], [0.2, 0.4], [np.nan, np.nan]], np.float32)
    np.testing.assert_allclose(soft_vote([first, second], [2, 1]), [[0.7, 0.2], [0.2, 0.4], [np.nan] * 2], rtol=1e-6)


@given(
    arrays(np.float32, (3, 4, 2), elements=st.floats(0, 1, width=32)),
    st.lists(st.floats(0.01, 100), min_size=3, max_size=3),
)
def test_a_vote_lies_between_its_voters_and_ignores_the_scale_of_the_weights(by_member, weights):
    vote = soft_vote(list(by_member), weights)
    assert (by_member.min(0) <= vote).all()
    assert (vote <= by_member.max(0)).all()
    np.testing.assert_allclose(vote, soft_vote(list(by_member), [7 * weight for weight in weights]), atol=1e-7)


@pytest.mark.parametrize(("reads", "status"), [("english", "not_english"), ("anything", "ok")])
def test_only_an_english_model_turns_other_languages_away(reads, status):
    assert screened(["Hello there", "Привіт усім друзям", None], ["ok", "ok", "damaged"], reads) == [
        "ok",
        status,
        "damaged",
    ]


def test_a_held_out_text_goes_in_any_spelling_and_takes_the_rows_made_from_it():
    rows = [("1", "STOP  the\nsteal!", None), ("2", "other", None), ("3", "halt the theft", "1"), ("4", "another", "2")]
    table = pa.Table.from_pylist([dict(zip(("id", "text", "source"), row, strict=True)) for row in rows], TRAINING)
    assert without(table, pa.table({"id": ["2"], "text": ["stop the steal"]}))["id"].to_pylist() == ["2", "4"]


def test_rows_made_from_a_dev_row_go_even_if_that_row_is_not_among_them():
    rows = [
        ("a", "reworded", "paraphrase", "7"),
        ("b", "unlabelled", "pseudo-labels", "7"),
        ("c", "other", "synonyms", "8"),
    ]
    table = pa.Table.from_pylist(
        [dict(zip(("id", "text", "method", "source"), row, strict=True)) for row in rows], TRAINING
    )
    assert without(table, pa.table({"id": ["7"], "text": ["a dev text"]}))["id"].to_pylist() == ["b", "c"]
