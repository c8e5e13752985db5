"""Each fast path, against plain transformers on one unpadded row at a time."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.params.training import Training
from pctl.worker.models.encoder.forward import classify, predict_masked
from pctl.worker.models.encoder.training.vocabulary import only_used_embeddings
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.kernels import tune_for_training
from pctl.worker.models.loading import load_tokenizer, masked_language_model, new_classifier
from pctl.worker.models.tokens import Tokens
from pctl.worker.models.training import Objective, train
from pctl.worker.steps.pretrain import mask_tokens
from pctl.worker.work import Pretrained, Work
from tests.tiny import FAMILIES, tiny_encoder

FP32 = Hardware.choose("fp32")
LENGTHS = [3, 60, 7, 7, 21, 4, 33, 5, 9, 3]


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    return {name: Pretrained(location=str(tiny_encoder(tmp_path_factory.mktemp(name), name))) for name in FAMILIES}


@pytest.fixture(scope="module")
def roberta(bases):
    return new_classifier(bases["roberta"], "abc").to(FP32.device)


def random_rows(lengths):
    return [np.random.default_rng(number).integers(5, 60, length) for number, length in enumerate(lengths)]


def plain(model, row):
    return model(input_ids=torch.tensor(row, device=model.device)[None]).logits[0]


def tuned_copy(model):
    """In training mode, which has its own attention, but with dropout off."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    tuned = copy.deepcopy(model.to(FP32.device))
    tune_for_training(tuned, FP32)
    return tuned.train()


def assert_same_outputs_and_gradients(model, expected, tuned, found):
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4)
    for outputs in (expected, found):
        outputs.sin().mean().backward()
    gradients = [{name: weight.grad for name, weight in each.named_parameters()} for each in (tuned, model)]
    torch.testing.assert_close(*gradients, atol=2e-6, rtol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_classifying_gives_the_plain_outputs_and_gradients(bases, family):
    model, rows = new_classifier(bases[family], "abc"), random_rows(LENGTHS)
    tuned = tuned_copy(model)
    expected = torch.stack([plain(model, row) for row in rows])
    assert_same_outputs_and_gradients(model, expected, tuned, classify(tuned, rows))


@pytest.mark.parametrize("family", FAMILIES)
def test_guessing_masked_tokens_gives_the_plain_outputs_and_gradients(bases, family):
    model, rows = masked_language_model(bases[family]), random_rows(LENGTHS)
    tuned, places = tuned_copy(model), [np.arange(len(row) - 1, 0, -4) for row in rows]
    expected = torch.cat([plain(model, row)[place.tolist()] for row, place in zip(rows, places, strict=True)])
    assert_same_outputs_and_gradients(model, expected, tuned, predict_masked(tuned, rows, places))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(1, 64), min_size=1, max_size=12))
def test_packed_rows_of_any_lengths_never_see_each_other(roberta, lengths):
    rows = random_rows(lengths)
    with torch.no_grad():
        expected = torch.stack([plain(roberta, row) for row in rows])
        torch.testing.assert_close(classify(roberta, rows), expected, atol=2e-5, rtol=1e-4)


def test_dropout_drops_its_share_and_keeps_the_mean():
    model = torch.nn.Sequential(torch.nn.Dropout(0.1))
    tune_for_training(model, FP32)
    torch.manual_seed(0)
    ones = torch.ones(100_001, 4, device=FP32.device)
    dropped = model(ones)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.004)
    assert dropped.mean().item() == pytest.approx(1, abs=0.003)
    assert torch.equal(model.eval()(ones), ones)


@pytest.mark.parametrize("family", ["roberta", "deberta-v2"])
def test_training_only_the_used_embeddings_ends_as_training_them_all(bases, family, tmp_path):
    whole, rows = new_classifier(bases[family], "abc").to(FP32.device), random_rows([4, 9, 6, 3, 5])
    narrowed = copy.deepcopy(whole)
    training = Training(epochs=2, batch_size=2, learning_rate=0.01, weight_decay=0.5, precision="fp32")

    def fit(model):
        def loss(batch):
            return classify(model, [rows[row] for row in batch]).square().sum()

        objective = Objective(loss=loss, terms=[3] * 5, tokens=[1] * 5)
        train(model, objective, training, seed=0, work=Work(params={}, inputs={}, out=tmp_path))

    fit(whole)
    with only_used_embeddings(narrowed, rows, training):
        fit(narrowed)
    torch.testing.assert_close(*(each.get_input_embeddings().weight for each in (narrowed, whole)), atol=1e-5, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_typed_special_tokens_are_just_text(bases, family):
    tokenizer, untouched = load_tokenizer(bases[family]), load_tokenizer(bases[family])
    tokens = Tokens(tokenizer, new_classifier(bases[family], "a"), 256)
    for special in tokenizer.all_special_tokens:
        inside = tokens.beginnings([f"cat {special}{special} dog{special}"])[0][1:-1].tolist()
        assert not set(inside) & set(tokenizer.all_special_ids)
        assert untouched.decode(inside).replace(" ", "").lower().count(special.lower()) == 3
    ordinary = "the [big] cat <3, s> and </dog>"
    assert tokens.beginnings([ordinary])[0].tolist() == untouched.encode(ordinary)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(words=st.integers(0, 200), max_tokens=st.integers(8, 100))
def test_windows_fit_the_model_overlap_and_cover_the_text(bases, roberta, words, max_tokens):
    tokenizer = load_tokenizer(bases["roberta"])
    text = "".join(f" {number}" for number in range(words))
    ids = tokenizer.encode(text, add_special_tokens=False)
    [windows] = Tokens(tokenizer, roberta, max_tokens).windows([text])
    assert all(len(window) == min(max_tokens, 64, len(ids) + 2) for window in windows)
    assert all((window[0], window[-1]) == (tokenizer.cls_token_id, tokenizer.sep_token_id) for window in windows)
    triples = {tuple(window[start : start + 3]) for window in windows for start in range(len(window))}
    assert all(tuple(ids[start : start + 3]) in triples for start in range(len(ids) - 2))


def test_hiding_follows_berts_shares_and_touches_only_its_places():
    torch.manual_seed(0)
    hidden = mask_tokens(np.full(20_000, 7), np.arange(0, 20_000, 2), 4, np.array([8, 9]))
    assert (hidden[1::2] == 7).all()
    assert [(hidden[::2] == token).mean() for token in (4, 7, 8, 9)] == pytest.approx([0.8, 0.1, 0.05, 0.05], abs=0.015)
