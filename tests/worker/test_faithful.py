"""The checks around a fast arithmetic, against made-up ones whose errors are known."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.decisions import Hierarchy
from pctl.shared.files import Stored
from pctl.shared.labels import persuasion_labels
from pctl.shared.model import Member, Model
from pctl.shared.params.scoring import Stakes, panels
from pctl.worker.faithful import Texts, score_faithfully

LABELS = 20
STAKES = Stakes(labels=list(map(str, range(LABELS))), weights=[2, 1, 1], thresholds=np.linspace(0.2, 0.4, LABELS))


class Arithmetics:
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

    def __call__(self, rows, arithmetic):
        self.calls[arithmetic] += len(rows)
        return self.scores[arithmetic][:, rows]

    def same(self, ballots):
        ours, exact = (
            np.average(each, 0, STAKES.weights) >= STAKES.thresholds for each in (ballots, self.scores["fp32"])
        )
        return (ours == exact).all(1)


def once(rows):
    return Texts(np.ones(rows, np.int64), np.random.default_rng(0).integers(20, 400, rows))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(rows=st.integers(97, 5000), noise=st.floats(0.002, 0.2), seed=st.integers(0, 99))
def test_the_outcome_is_faithful_whatever_the_noise(rows, noise, seed):
    score = Arithmetics(rows, seed, int8=noise, bf16=noise / 6)
    outcome = score_faithfully(score, once(rows), ["int8", "bf16"], STAKES)
    assert score.same(outcome.ballots).mean() >= 0.99
    assert np.abs(np.average(outcome.ballots - score.scores["fp32"], 0, STAKES.weights)).mean() <= 0.003
    assert outcome.exact_rows == score.calls["fp32"]


def test_few_rows_are_scored_again_where_the_fast_path_alone_would_fail():
    score = Arithmetics(5000, int8=0.03)
    outcome = score_faithfully(score, once(5000), ["int8"], STAKES)
    assert score.same(score.scores["int8"]).mean() < 0.98 < 0.99 < score.same(outcome.ballots).mean()
    assert (outcome.arithmetic, score.calls["int8"]) == ("int8", 5000)
    assert outcome.exact_rows < 750


@pytest.mark.parametrize(("noise", "chosen"), [((0.3, 0.003), "bf16"), ((0.3, 0.3), "fp32"), ((np.nan, 0), "bf16")])
def test_an_arithmetic_that_strays_scores_only_the_sample(noise, chosen):
    score = Arithmetics(1000, int8=noise[0], bf16=noise[1])
    assert score_faithfully(score, once(1000), ["int8", "bf16"], STAKES).arithmetic == chosen
    assert score.calls["int8"] == 24


def test_a_text_that_stands_for_many_rows_is_not_left_in_doubt():
    score = Arithmetics(3000, int8=0.03)
    plain = score_faithfully(score, texts := once(3000), ["int8"], STAKES)
    repeats = texts.repeats
    repeats[np.flatnonzero(~score.same(plain.ballots))] = 200
    assert np.average(score.same(plain.ballots), weights=repeats) < 0.95
    assert np.average(score.same(score_faithfully(score, texts, ["int8"], STAKES).ballots), weights=repeats) >= 0.99


def test_a_row_that_the_fast_path_spoils_is_scored_again():
    score = Arithmetics(1000, int8=0.01)
    score.scores["int8"][1, 500, 3] = np.nan
    outcome = score_faithfully(score, once(1000), ["int8"], STAKES)
    assert outcome.arithmetic == "int8"
    assert np.array_equal(outcome.ballots[:, 500], score.scores["fp32"][:, 500])


def test_a_few_rows_are_simply_exact():
    score = Arithmetics(96, int8=0.01)
    assert np.array_equal(score_faithfully(score, once(96), ["int8"], STAKES).ballots, score.scores["fp32"])


def test_the_groups_of_a_model_that_backs_off_are_held_to_fp32s_too():
    score, labels = Arithmetics(4000, int8=0.03), persuasion_labels()
    member = Member(title="", kind="encoder", files=Stored(owner="", files={}))
    model = Model(name="m", members=[member] * 3, labels=labels, threshold=0.3, back_off=True, reads="english")

    def same(stakes):
        both = score_faithfully(score, once(4000), ["int8"], stakes).ballots, score.scores["fp32"]
        ours, exact = (Hierarchy(labels).given(each.mean(0), model.node_thresholds) for each in both)
        return (ours == exact).all(1).mean()

    [seeing], [blind] = (panels(each, "auto") for each in (model, model.overridden(back_off=False)))
    assert same(blind.stakes) < 0.99 <= same(seeing.stakes)
