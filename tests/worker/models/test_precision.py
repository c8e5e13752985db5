"""The checks around a fast arithmetic, against made-up ones whose errors are known."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.labels.hierarchy import Hierarchy
from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.params.scoring import VoteSettings
from pctl.shared.records.files import Stored
from pctl.shared.records.model import Member, Model
from pctl.worker.models.precision import Texts, score_within_tolerance

LABELS = 20
STAKES = VoteSettings(labels=list(map(str, range(LABELS))), weights=[2, 1, 1], thresholds=np.linspace(0.2, 0.4, LABELS))


class Precisions:
    def __init__(self, rows, seed=0, **noise):
        chance = np.random.default_rng(seed)
        logits = chance.normal(-3, 1.3, (1, rows, LABELS)) + chance.normal(0, 0.4, (3, rows, LABELS))
        # As in real models, some rows are far more sensitive than others.
        errors = chance.normal(0, 1, logits.shape) * chance.lognormal(0, 0.5, (1, rows, 1))
        self.scores = {
            name: (1 / (1 + np.exp(-logits - size * errors))).astype(np.float32)
            for name, size in (noise | {"fp32": 0}).items()
        }
        self.calls = Counter()

    def __call__(self, rows, precision):
        self.calls[precision] += len(rows)
        return self.scores[precision][:, rows]

    def same(self, by_member):
        ours, exact = (
            np.average(each, 0, STAKES.weights) >= STAKES.thresholds for each in (by_member, self.scores["fp32"])
        )
        return (ours == exact).all(1)


def once(rows):
    return Texts(np.ones(rows, np.int64), np.random.default_rng(0).integers(20, 400, rows))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(rows=st.integers(97, 5000), noise=st.floats(0.002, 0.2), seed=st.integers(0, 99))
def test_the_outcome_is_faithful_whatever_the_noise(rows, noise, seed):
    score = Precisions(rows, seed, int8=noise, bf16=noise / 6)
    outcome = score_within_tolerance(score, once(rows), ["int8", "bf16"], STAKES)
    assert score.same(outcome.by_member).mean() >= 0.99
    assert np.abs(np.average(outcome.by_member - score.scores["fp32"], 0, STAKES.weights)).mean() <= 0.003
    assert outcome.exact_rows == score.calls["fp32"]


def test_few_rows_are_scored_again_where_the_fast_path_alone_would_fail():
    score = Precisions(5000, int8=0.03)
    outcome = score_within_tolerance(score, once(5000), ["int8"], STAKES)
    assert score.same(score.scores["int8"]).mean() < 0.98 < 0.99 < score.same(outcome.by_member).mean()
    assert (outcome.precision, score.calls["int8"]) == ("int8", 5000)
    assert outcome.exact_rows < 750


@pytest.mark.parametrize(("noise", "chosen"), [((0.3, 0.003), "bf16"), ((0.3, 0.3), "fp32"), ((np.nan, 0), "bf16")])
def test_an_arithmetic_that_strays_scores_only_the_sample(noise, chosen):
    score = Precisions(1000, int8=noise[0], bf16=noise[1])
    assert score_within_tolerance(score, once(1000), ["int8", "bf16"], STAKES).precision == chosen
    assert score.calls["int8"] == 24


def test_a_text_that_stands_for_many_rows_is_not_left_in_doubt():
    score = Precisions(3000, int8=0.03)
    plain = score_within_tolerance(score, texts := once(3000), ["int8"], STAKES)
    repeats = texts.repeats
    repeats[np.flatnonzero(~score.same(plain.by_member))] = 200
    assert np.average(score.same(plain.by_member), weights=repeats) < 0.95
    assert (
        np.average(score.same(score_within_tolerance(score, texts, ["int8"], STAKES).by_member), weights=repeats)
        >= 0.99
    )


def test_a_row_that_the_fast_path_spoils_is_scored_again():
    score = Precisions(1000, int8=0.01)
    score.scores["int8"][1, 500, 3] = np.nan
    outcome = score_within_tolerance(score, once(1000), ["int8"], STAKES)
    assert outcome.precision == "int8"
    assert np.array_equal(outcome.by_member[:, 500], score.scores["fp32"][:, 500])


def test_a_few_rows_are_simply_exact():
    score = Precisions(96, int8=0.01)
    assert np.array_equal(score_within_tolerance(score, once(96), ["int8"], STAKES).by_member, score.scores["fp32"])


def test_the_groups_of_a_model_that_backs_off_are_held_to_fp32s_too():
    score, labels = Precisions(4000, int8=0.03), persuasion_labels()
    member = Member(title="", kind="encoder", files=Stored(owner="", files={}))
    model = Model(name="m", members=[member] * 3, labels=labels, threshold=0.3, back_off=True, reads="english")

    def same(vote_settings):
        both = score_within_tolerance(score, once(4000), ["int8"], vote_settings).by_member, score.scores["fp32"]
        ours, exact = (Hierarchy(labels).given(each.mean(0), model.node_thresholds) for each in both)
        return (ours == exact).all(1).mean()

    blind = VoteSettings(labels=labels.names, weights=[1] * 3, thresholds=model.label_thresholds)
    seeing = VoteSettings(labels=labels.names, weights=[1] * 3, thresholds=model.node_thresholds, hierarchy=labels)
    assert same(blind) < 0.99 <= same(seeing)


def test_a_precision_that_fails_gives_way_to_the_next(caplog):
    working = Precisions(400, int8=0.001, bf16=0.001)

    def score(rows, precision):
        if precision == "int8" and len(rows) > 100:
            raise RuntimeError("could not create a primitive")
        return working(rows, precision)

    vote = VoteSettings(labels=persuasion_labels().names, weights=[1] * 3, thresholds=[0.3] * 20)
    assert score_within_tolerance(score, once(400), ["int8", "bf16"], vote).precision == "bf16"
    assert "int8 failed" in caplog.text
