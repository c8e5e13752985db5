import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.labels.decision_rule import DecisionRule, Tuning
from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.labels.thresholds import label_sets
from pctl.shared.stats.metrics import score
from pctl.shared.stats.tuning import Evaluator, tuned

LABELS = LabelSet(
    labels={"a": {"parents": ["low"]}, "b": {"parents": ["low", "side"]}, "c": {"parents": ["top"]}, "d": {}},
    groups={"top": [], "low": ["top"], "side": [], "bare": []},
)
RULE = DecisionRule(labels=LABELS, threshold=0.25)
CANDIDATES = [step / 100 for step in range(2, 96)]
MEASURES = st.sampled_from(["micro_f1", "hierarchical_f1", "macro_f1"])


def names(rule, probabilities):
    return Hierarchy(LABELS).names(np.array(probabilities, np.float32), rule.node_thresholds)


def sample(seed, rows=30):
    chance = np.random.default_rng(seed)
    probabilities = chance.random((rows, 4)).round(2).astype(np.float32)
    gold = label_sets(chance.random((rows, 4)) < probabilities**2, LABELS.names, 1)
    probabilities[0] = np.nan
    return probabilities, gold


def measured(rule, measure, probabilities, gold):
    return getattr(score(list(map(set, names(rule, probabilities))), gold, LABELS), measure)


def test_a_labels_own_threshold_holds_until_the_user_gives_one():
    rule = DecisionRule(labels=LABELS, threshold=0.25, thresholds={"a": 0.6, "d": 0.1})
    assert rule.label_thresholds == [0.6, 0.25, 0.25, 0.1]
    assert names(rule, [[0.5, 0.25, 0.2, 0.1]]) == [["b", "d"]]
    assert names(rule.overridden(0.3), [[0.5, 0.25, 0.2, 0.1]]) == [["a"]]


def test_back_off_names_the_lowest_likely_group_that_no_label_implies():
    rows = [[0.2, 0.2, 0, 0], [0.2, 0, 0.2, 0], [0.2, 0.2, 0.9, 0], [0.9, 0.2, 0.2, 0], [0.1, 0.1, 0, 0], [np.nan] * 4]
    assert names(RULE.overridden(back_off=True), rows) == [["low"], ["top"], ["c", "low"], ["a"], [], []]
    assert names(RULE, rows) == [[], [], ["c"], ["a"], [], []]


@settings(max_examples=15)
@given(st.integers(0, 99), MEASURES, st.booleans())
def test_tuning_finds_what_trying_every_threshold_finds(seed, measure, back_off):
    rows, start = sample(seed), RULE.overridden(back_off=back_off)
    rule = tuned(start, Tuning(tune="per-label", measure=measure), *rows)
    best = max(measured(start.overridden(each), measure, *rows) for each in CANDIDATES)
    assert measured(start.overridden(rule.threshold), measure, *rows) == pytest.approx(best)

    label, common = LABELS.names[seed % 4], rule.threshold
    tried = {
        each: measured(rule.model_copy(update={"thresholds": {label: each}}), measure, *rows) for each in CANDIDATES
    }
    support = sum(label in truth for truth in rows[1])
    winners = [each for each in tried if tried[each] == pytest.approx(max(tried.values()))]
    assert rule.thresholds[label] in [round(common + (each - common) * support / (support + 50), 3) for each in winners]


def test_a_rare_label_stays_near_the_common_threshold_and_a_frequent_one_leaves_it():
    probabilities = np.tile(np.float32([[0.4, 0.4, 0.9, 0], [0.1, 0.1, 0.6, 0]]), (200, 1))
    probabilities[1, 3] = 0.05
    gold = [{"a", "b", "c"}, {"d"}, *[{"a", "b", "c"}, set()] * 199]
    rule = tuned(RULE, Tuning(tune="per-label"), probabilities, gold)
    assert (rule.threshold, rule.thresholds) == (0.25, {"a": 0.25, "b": 0.25, "c": 0.538, "d": 0.246})


def test_a_folds_thresholds_do_not_depend_on_its_own_labels():
    (probabilities, gold), folds = sample(1, 90), np.arange(90) % 3
    changed = [frozenset("abcd") if fold == 0 else truth for truth, fold in zip(gold, folds, strict=True)]
    before, after = (
        Evaluator(RULE, Tuning(tune="per-label"), each, folds).rules(probabilities) for each in (gold, changed)
    )
    assert [one == other for one, other in zip(before, after, strict=True)] == [True, False, False]
