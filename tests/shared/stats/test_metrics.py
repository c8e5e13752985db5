from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.labels.thresholds import label_sets
from pctl.shared.stats.metrics import pair_by_id, score
from tests.shared.tables.label_sets import read_label_sets

LABELS = persuasion_labels()
DATA = Path(__file__).parents[4] / "shared" / "data" / "semeval2021"


def test_a_near_miss_earns_its_shared_ancestors():
    scores = score([{"Smears"}], [{"Whataboutism"}], LABELS)
    assert (scores.hierarchical_precision, scores.hierarchical_recall, scores.micro_f1) == (2 / 3, 1 / 3, 0)


def test_flat_figures_count_labels_and_not_groups():
    scores = score([{"Doubt", "Pathos"}, {"Doubt"}, set()], [{"Doubt"}, set(), {"Smears"}], LABELS)
    assert scores.per_label["Doubt"].model_dump() == {"precision": 0.5, "recall": 1, "f1": 2 / 3, "support": 1}
    assert (scores.micro_f1, scores.macro_f1) == pytest.approx((0.5, 2 / 3 / 20))


def test_no_labels_at_all_score_zero():
    assert score([set()], [set()], LABELS).hierarchical_f1 == 0


@pytest.mark.skipif(not DATA.exists(), reason="the SemEval-2021 corpus is not in ../shared/data")
def test_the_figures_are_the_official_scorers():
    files = [read_label_sets(DATA / name, LABELS) for name in ("made_up_predictions.json", "training_set_task1.txt")]
    scores = score(*pair_by_id(*files, "predictions", "gold"), LABELS)
    figures = (scores.hierarchical_precision, scores.hierarchical_recall, scores.hierarchical_f1)
    assert figures == pytest.approx((0.64842, 0.68432, 0.66589), abs=5e-6)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(*[st.sets(st.sampled_from(LABELS.names), max_size=4)] * 2), min_size=1, max_size=5))
def test_swapping_sides_swaps_precision_and_recall_and_naming_ancestors_changes_nothing(pairs):
    predicted, gold = zip(*pairs, strict=True)
    scores = score(predicted, gold, LABELS)
    assert scores.hierarchical_precision == score(gold, predicted, LABELS).hierarchical_recall
    assert scores == score([LABELS.with_ancestors(names) for names in predicted], gold, LABELS)


def test_a_label_is_given_from_the_threshold_up():
    probabilities = np.array([[0.35, 0.3499], [np.nan, 1]], np.float32)
    assert label_sets(probabilities, ["a", "b"], 0.35) == [{"a"}, {"b"}]


def test_repeated_ids_are_paired_in_order():
    predicted, gold = [("2", {"c"}), ("1", {"a"}), ("1", {"b"})], [("1", {"x"}), ("2", {"y"}), ("1", {"z"})]
    assert pair_by_id(predicted, gold, "p", "g") == ([{"a"}, {"c"}, {"b"}], [{"x"}, {"y"}, {"z"}])


def test_missing_and_extra_ids_are_named():
    with pytest.raises(InputError, match=r"p must have exactly the ids of g\. Missing: '051'\. Extra: '51'"):
        pair_by_id([("51", set())], [("051", set())], "p", "g")
