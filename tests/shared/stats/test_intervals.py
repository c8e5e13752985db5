import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.labels.label_set import LabelSet, persuasion_labels
from pctl.shared.labels.thresholds import label_sets
from pctl.shared.stats import metrics
from pctl.shared.stats.intervals import Bootstrap

LABELS = persuasion_labels()
ONE = LabelSet(labels={"a": {}})
YES, NO = frozenset("a"), frozenset()
SETS = st.frozensets(st.sampled_from([*LABELS.labels, *LABELS.groups]), max_size=4)


def guessing(rows, seed):
    """Half the rows have the label, and four guesses in five are right, so the true F1 is 0.8."""
    chance = np.random.default_rng(seed)
    gold = chance.random(rows) < 0.5
    return [[YES if has else NO for has in column] for column in (gold ^ (chance.random(rows) < 0.2), gold)]


def micro(predicted, gold, texts=None):
    return Bootstrap(gold, texts or [""] * len(gold), ONE).estimate(predicted).overall["micro_f1"]


@settings(max_examples=25)
@given(st.lists(st.tuples(SETS, SETS, st.sampled_from(["", "a", "A!", "b"])), min_size=1, max_size=12))
def test_the_figures_are_those_of_the_official_scorer(rows):
    predicted, gold, texts = zip(*rows, strict=True)
    bootstrap, scores = Bootstrap(gold, texts, LABELS), metrics.score(predicted, gold, LABELS).model_dump()
    estimates = bootstrap.estimate(predicted)
    for name, official in scores.pop("per_label").items():
        ours = estimates.labels[name]
        assert (ours.precision, ours.recall, ours.f1.value, ours.support) == tuple(official.values())
    values = {name: each.value for name, each in estimates.overall.items()}
    assert bootstrap.values(predicted) == values
    assert values.pop("macro_f1") == pytest.approx(scores.pop("macro_f1"), abs=1e-15)  # Summed in another order.
    assert values == scores


def test_a_group_counts_every_row_with_a_label_below_it():
    gold, predicted = [frozenset({"Smears"}), frozenset({"Doubt"})], [frozenset({"Doubt"}), frozenset()]
    node = Bootstrap(gold, ["a", "b"], LABELS).estimate(predicted).groups["Ad Hominem"]
    assert (node.precision, node.recall, node.support, node.predicted) == (1, 0.5, 2, 1)


def test_about_19_intervals_in_20_hold_the_true_score():
    estimates = [micro(*guessing(200, seed)) for seed in range(60)]
    assert 53 <= sum(each.low <= 0.8 <= each.high for each in estimates) < 60


@pytest.mark.parametrize("rows", [1000, 50_000])
def test_the_width_is_that_of_theory_also_for_a_large_sorted_file(rows):
    predicted, gold = zip(*sorted(zip(*guessing(rows, 1), strict=True), key=str), strict=True)
    estimate = micro(predicted, gold)
    # By the delta method, with 0.4 of the rows hits and 0.2 errors.
    deviation = np.sqrt((0.4 * (2 - 2 * 0.8) ** 2 + 0.2 * 0.8**2) / rows)
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * deviation, rel=0.1)


def test_repeating_every_text_does_not_narrow_the_interval():
    predicted, gold = guessing(100, 2)
    texts = [f"text {row}" for row in range(100)]
    assert micro(predicted * 2, gold * 2, texts + [f"{text.upper()}!" for text in texts]) == micro(
        predicted, gold, texts
    )


def test_a_small_gain_that_is_never_a_loss_shows_only_when_paired():
    predicted, gold = guessing(400, 3)
    better = [*gold[:40], *predicted[40:]]
    bootstrap = Bootstrap(gold, [""] * 400, ONE)
    assert micro(better, gold).low < micro(predicted, gold).value
    assert bootstrap.difference(better, predicted)["micro_f1"].low > 0
    assert {(each.low, each.high) for each in bootstrap.difference(predicted, predicted).values()} == {(0, 0)}


def test_rare_labels_do_not_drag_the_macro_interval_below_the_score():
    gold = [frozenset({name}) for name in LABELS.labels]
    macro = Bootstrap(gold, [""] * len(gold), LABELS).estimate(gold).overall["macro_f1"]
    assert (macro.low, macro.value, macro.high) == (1, 1, 1)


def test_each_point_of_a_threshold_curve_is_the_official_score_at_that_threshold():
    chance = np.random.default_rng(0)
    probabilities = chance.random((30, len(LABELS.labels)), np.float32) ** 4
    gold = label_sets(probabilities + chance.normal(0, 0.2, probabilities.shape), LABELS.names, 0.5)
    probabilities[3] = np.nan
    curves = Bootstrap(gold, [""] * 30, LABELS).at_thresholds(probabilities, thresholds := [0.1, 0.5, 0.99])
    for at, threshold in enumerate(thresholds):
        official = metrics.score(label_sets(probabilities, LABELS.names, threshold), gold, LABELS)
        for name, curve in curves._asdict().items():
            assert curve[at] == pytest.approx(getattr(official, name), abs=1e-15)
