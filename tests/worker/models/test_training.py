import shutil

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.errors import InputError, StepError
from pctl.shared.params.training import Training
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.training import CHECKPOINT, Objective, learning_rates, train
from pctl.worker.work import Work

ROWS = 21
DEVICE = Hardware.choose("fp32").device
INPUTS = torch.linspace(-3, 3, ROWS * 4).view(ROWS, 4).sin().to(DEVICE)
TERMS = [1 + row % 3 for row in range(ROWS)]
SETTINGS = Training(epochs=3, batch_size=8, learning_rate=0.05, weight_decay=0.1, max_grad_norm=0.3, precision="fp32")


def network(dropout=0.0):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(dropout), torch.nn.Linear(8, 1)).to(DEVICE)


def summed_loss(model, rows):
    return ((model(INPUTS[rows])[:, 0] - 2) ** 2 * torch.tensor(TERMS, device=DEVICE)[rows]).sum()


def trained(folder, *, dropout=0.0, seed=1, loss=summed_loss, **work):
    model = network(dropout)
    objective = Objective(loss=lambda rows: loss(model, rows), terms=TERMS, tokens=[5] * ROWS)
    report = train(model, objective, SETTINGS, seed=seed, work=Work(params={}, inputs={}, out=folder / "out", **work))
    return torch.nn.utils.parameters_to_vector(model.parameters()), report


def test_the_loop_is_adamw_with_clipping_on_each_row_once_an_epoch(tmp_path):
    batches = []
    weights, report = trained(tmp_path, loss=lambda model, rows: batches.append(rows) or summed_loss(model, rows))
    model = network()
    matrices, biases = [model[0].weight, model[2].weight], [model[0].bias, model[2].bias]
    optimizer = torch.optim.AdamW([{"params": matrices}, {"params": biases, "weight_decay": 0}], weight_decay=0.1)
    for rows, rate in zip(batches, learning_rates(SETTINGS, ROWS), strict=True):
        (summed_loss(model, rows) / sum(TERMS[row] for row in rows)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(weights, torch.nn.utils.parameters_to_vector(model.parameters()))
    epochs = [[row for rows in batches[start : start + 3] for row in rows] for start in (0, 3, 6)]
    assert all(sorted(epoch) == list(range(ROWS)) for epoch in epochs)
    assert epochs[0] != epochs[1]
    assert (report.steps, report.tokens, len(report.loss)) == (9, 315, 3)


def test_a_run_resumed_from_any_checkpoint_ends_with_the_same_weights(tmp_path):
    kept = []

    def keep(path):
        kept.append(shutil.move(path, tmp_path / f"{len(kept)}.safetensors"))

    weights, report = trained(tmp_path, dropout=0.3, save_checkpoint=keep, checkpoint_seconds=0)
    assert len(kept) == 8
    for step, checkpoint in enumerate(kept, 1):
        again, resumed = trained(tmp_path, dropout=0.3, checkpoints={CHECKPOINT: checkpoint})
        assert torch.equal(again, weights)
        assert (resumed.resumed_at, resumed.loss) == (step, report.loss)
    assert not torch.equal(trained(tmp_path, dropout=0.3, seed=2)[0], weights)


def short_of_memory(most):
    def loss(model, rows):
        if len(rows) > most:
            torch.empty(2**60, dtype=torch.uint8, device=DEVICE)
        return summed_loss(model, rows)

    return loss


def test_running_out_of_memory_halves_the_micro_batch_and_keeps_the_result(tmp_path):
    weights, report = trained(tmp_path, loss=short_of_memory(3))
    assert report.micro_batch == 2
    torch.testing.assert_close(weights, trained(tmp_path)[0])


def test_a_row_that_never_fits_fails_with_the_cure(tmp_path):
    with pytest.raises(StepError, match="Lower max_tokens"):
        trained(tmp_path, loss=short_of_memory(0))


@pytest.mark.parametrize(
    "spoil", [lambda loss: loss * torch.nan, lambda loss: loss + torch.inf, lambda loss: (loss * 0).sqrt()]
)
def test_a_loss_or_gradient_that_is_not_finite_fails_and_is_never_kept(tmp_path, spoil):
    kept = []
    with pytest.raises(StepError, match="step 1 of 9"):
        trained(
            tmp_path, loss=lambda *given: spoil(summed_loss(*given)), save_checkpoint=kept.append, checkpoint_seconds=0
        )
    assert not kept


def test_progress_ends_complete_with_a_loss(tmp_path):
    seen = []
    trained(tmp_path, progress=lambda *counts, phase="", loss=None: phase or seen.append((*counts, loss > 0)))
    assert seen[-1] == (9, 9, True)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 500), st.floats(0, 1), st.sampled_from(["cosine", "linear", "constant"]))
def test_the_rate_climbs_then_falls_and_is_never_zero(rows, warmup, schedule):
    rates = learning_rates(Training(epochs=2, batch_size=1, learning_rate=1, warmup=warmup, schedule=schedule), rows)
    peak = rates.index(max(rates))
    assert len(rates) == 2 * rows
    assert 0 < min(rates) <= max(rates) <= 1
    assert abs(peak - warmup * len(rates)) <= 1
    assert rates == sorted(rates[:peak]) + sorted(rates[peak:], reverse=True)


@pytest.mark.parametrize("values", [{"epochs": 0}, {"batch_size": 0}, {"learning_rate": "nan"}, {"warmup": 2}])
def test_a_setting_out_of_bounds_is_refused_by_name(values):
    with pytest.raises(InputError, match=next(iter(values))):
        Training.checked(values, "The recipe")
