"""Go on with an encoder's masked-language-model training on the job's own texts. The result is a base model."""

import numpy as np
import pyarrow.parquet as pq
import torch
from torch.nn.functional import cross_entropy

from pctl.shared.errors import StepError
from pctl.shared.params.encoder import PretrainParams
from pctl.shared.params.training import TrainingReport
from pctl.worker.models.encoder.forward import predict_masked
from pctl.worker.models.hardware import Hardware, send
from pctl.worker.models.kernels import tune_for_training
from pctl.worker.models.loading import load_tokenizer, masked_language_model
from pctl.worker.models.tokens import Row, Tokens
from pctl.worker.models.training import Objective, train
from pctl.worker.work import Work


def run(work: Work[PretrainParams]) -> TrainingReport:
    assert work.base is not None
    settings, seed = work.params.settings, work.params.seed
    preparation = work.params.preparation
    texts = pq.read_table(work.inputs["rows"], columns=["text"])["text"].drop_null().to_pylist()

    torch.manual_seed(seed)
    model, tokenizer = masked_language_model(work.base), load_tokenizer(work.base)
    if tokenizer.mask_token_id is None:
        raise StepError(f"The model {work.base.location} has no mask token. Skip this stage with pretrain.epochs=0.")
    tokenizer.save_pretrained(work.out)
    tokens = Tokens(tokenizer, model, settings.max_tokens)
    frame = len(tokens.opening) + len(tokens.closing)
    work.progress(phase="tokenising")
    by_text = tokens.windows([preparation.prepare(text) for text in texts])
    rows = [row for windows in by_text for row in windows if len(row) > frame]
    counts = [max(1, round(settings.mask_share * (len(row) - frame))) for row in rows]
    ordinary = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)
    tune_for_training(model, Hardware.choose(settings.precision))

    def loss(batch: list[int]) -> torch.Tensor:
        places = [torch.randperm(len(rows[row]) - frame)[: counts[row]].numpy() + len(tokens.opening) for row in batch]
        chosen = [(rows[row], place) for row, place in zip(batch, places, strict=True)]
        hidden = [mask_tokens(row, place, tokenizer.mask_token_id, ordinary) for row, place in chosen]
        wanted = torch.from_numpy(np.concatenate([row[place] for row, place in chosen]))
        return cross_entropy(predict_masked(model, hidden, places), send(wanted, model.device), reduction="sum")

    objective = Objective(loss=loss, terms=counts, tokens=[len(row) for row in rows])
    report = train(model, objective, settings, seed=seed, work=work)
    model.save_pretrained(work.out)
    return report


def mask_tokens(row: Row, places: Row, mask: int, ordinary: Row) -> Row:
    """BERT's rule: of the tokens to predict, 80% become the mask, 10% an ordinary token, and 10% stay."""
    draws = torch.rand(len(places)).numpy()
    others = ordinary[torch.randint(len(ordinary), places.shape).numpy()]
    hidden = row.copy()
    hidden[places] = np.select([draws < 0.8, draws < 0.9], [mask, others], row[places])
    return hidden
