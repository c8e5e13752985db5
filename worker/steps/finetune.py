"""Fine-tune one encoder under one seed, with binary cross-entropy on each label."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from pctl.shared.errors import StepError
from pctl.shared.member import MemberCard
from pctl.shared.params.encoder import Finetune
from pctl.worker.encoder.forward import classify
from pctl.worker.encoder.kernels import tune_for_training
from pctl.worker.encoder.loading import load_tokenizer, new_classifier, output_layer
from pctl.worker.encoder.tokens import Tokens
from pctl.worker.encoder.vocabulary import only_used_embeddings
from pctl.worker.hardware import Hardware, send
from pctl.worker.training import Objective, train
from pctl.worker.work import Report, Work


def run(work: Work) -> Report:
    assert work.base is not None
    settings = Finetune.model_validate(work.params["settings"])
    labels, seed = work.params["labels"], work.params["seed"]
    table = pq.read_table(work.inputs["rows"])
    if not table.num_rows:
        raise StepError("There are no rows to train on.")
    targets, known = _targets(table, labels)

    torch.manual_seed(seed)
    model, tokenizer = new_classifier(work.base, labels), load_tokenizer(work.base)
    tokenizer.save_pretrained(work.out)
    tokens, preparation = Tokens(tokenizer, model, settings.max_tokens), settings.preparation
    rows = tokens.beginnings([preparation.prepare(text) for text in table["text"].to_pylist()])
    bias = output_layer(model).bias
    if settings.prior_bias and bias is not None:
        bias.data = _log_odds(targets, known)
    tune_for_training(model, Hardware.choose(settings.precision))

    def loss(batch: list[int]) -> torch.Tensor:
        logits = classify(model, [rows[row] for row in batch])
        wanted, weight = send(targets[batch], model.device), send(known[batch], model.device)
        return binary_cross_entropy_with_logits(logits, wanted, weight, reduction="sum")

    objective = Objective(loss=loss, terms=known.sum(1).int().tolist(), tokens=[len(row) for row in rows])
    with only_used_embeddings(model, rows, settings):
        report = train(model, objective, settings, seed=seed, work=work)
    model.save_pretrained(work.out)
    MemberCard(kind="encoder", labels=labels, preparation=preparation, max_tokens=tokens.max_tokens).write(work.out)
    return report


def _targets(table: pa.Table, labels: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
    """Rows by labels: 1 where a row has the label, and 1 where it is known whether it has."""
    given, unknown = (
        torch.tensor([[label in (names or ()) for label in labels] for names in table[column].to_pylist()])
        for column in ("labels", "unknown")
    )
    return given.float(), (given | ~unknown).float()


def _log_odds(targets: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    # Half a row more on each side keeps them finite for a label that no row has, or that every row has.
    present, absent = targets.sum(0) + 0.5, (known - targets).sum(0) + 0.5
    # A label that no row speaks of is never trained. At even odds, it would be given to every text.
    return torch.where(known.any(0), present / absent, 0.5 / (len(known) + 0.5)).log()
