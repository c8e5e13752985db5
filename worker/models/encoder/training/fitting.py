"""Training an encoder to give target probabilities: labels in fine-tuning, and a vote's scores in distillation."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean

import pyarrow.parquet as pq
import torch
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits

from pctl.shared.errors import StepError
from pctl.shared.params.encoder import FinetuneParams
from pctl.shared.params.training import TrainingReport
from pctl.shared.records.member import MemberCard
from pctl.shared.spans.words import Span
from pctl.worker.models.encoder.forward import pool_tokens
from pctl.worker.models.encoder.token_heads import (
    SpanTargets,
    TokenHead,
    can_have_token_head,
    load_span_head,
    new_span_head,
    pooled_head,
    save_span_head,
)
from pctl.worker.models.encoder.training import frozen
from pctl.worker.models.encoder.training.vocabulary import only_used_embeddings
from pctl.worker.models.hardware import Hardware, send
from pctl.worker.models.kernels import tune_for_training
from pctl.worker.models.loading import load_tokenizer, new_classifier, output_layer, trained_classifier
from pctl.worker.models.tokens import Tokens
from pctl.worker.models.training import Objective, train
from pctl.worker.work import Work

_TOKEN_HEAD_LR_MULTIPLIER = 10.0


def fit(work: Work[FinetuneParams], texts: Sequence[str], targets: torch.Tensor, known: torch.Tensor) -> TrainingReport:
    """Leave a member in `work.out`. `targets` and `known` are rows by labels; where `known` is 0, nothing is taught."""
    assert work.base is not None
    if not texts:
        raise StepError("There are no rows to train on.")
    settings, labels, seed = work.params.settings, work.params.labels, work.params.seed
    hardware = Hardware.choose(settings.precision)
    of_tokens = settings.pooling == "tokens"
    torch.manual_seed(seed)
    if work.params.keeps_head:
        model = trained_classifier(work.base, of_tokens=of_tokens)
    else:
        model = new_classifier(work.base, labels, of_tokens=of_tokens, layers=settings.layers)
    tokenizer = load_tokenizer(work.base)
    tokenizer.save_pretrained(work.out)
    tokens = Tokens(tokenizer, model, settings.max_tokens)
    work.progress(phase="tokenising")
    rows = tokens.beginnings(list(map(settings.preparation.prepare, texts)))
    odds = _odds(targets, known)
    token_bias = (odds / fmean(map(len, rows))).log()
    if settings.prior_bias and (bias := output_layer(model).bias) is not None:
        bias.data = token_bias if of_tokens else odds.log()
    depth = frozen.freeze(model, settings.frozen_layers(getattr(model.config, "num_hidden_layers", 0)))
    logits = frozen.classifier(model.to(hardware.device), rows, depth, hardware, work.progress)
    tune_for_training(model, hardware)

    head = set(model.parameters()) - set(model.base_model.parameters())
    has_pooled_head = settings.token_loss and not of_tokens and can_have_token_head(model)
    pooled = pooled_head(model, token_bias) if has_pooled_head else None
    inherited = load_span_head(Path(work.base.location)) if work.params.keeps_head else None
    span_targets = _span_targets(work, tokens, texts, targets, known) if can_have_token_head(model) else None
    span_head = TokenHead(model, inherited or new_span_head(model)) if span_targets else None
    token_heads = [each.to(hardware.device) for each in (pooled, span_head) if each]
    trained = torch.nn.ModuleList([model, *token_heads]) if token_heads else model
    lr_multipliers: dict[torch.Tensor, float] = dict.fromkeys(head, settings.head_pace)
    lr_multipliers |= {weight: _TOKEN_HEAD_LR_MULTIPLIER for each in token_heads for weight in each.parameters()}

    def loss(batch: list[int]) -> torch.Tensor:
        wanted, weight = send(targets[batch], model.device), send(known[batch], model.device)
        outputs = [logits(batch), *([pool_tokens(pooled(), [len(rows[row]) for row in batch])] if pooled else [])]
        total = torch.stack(
            [binary_cross_entropy_with_logits(each, wanted, weight, reduction="sum") for each in outputs]
        ).mean()
        if span_head and span_targets:
            return (total + work.params.span_weight * span_targets.loss(span_head(), batch)) / (
                1 + work.params.span_weight
            )
        return total

    objective = Objective(
        loss=loss,
        terms=known.sum(1).int().tolist(),
        tokens=[len(row) for row in rows],
        lr_multipliers=lr_multipliers,
    )
    with nullcontext() if depth else only_used_embeddings(model, rows, settings):
        report = train(trained, objective, settings, seed=seed, work=work)
    model.save_pretrained(work.out)
    if linear := span_head.linear if span_head else inherited:
        save_span_head(linear, work.out)
    card = MemberCard(
        kind="encoder",
        labels=tuple(labels),
        preparation=settings.preparation,
        max_tokens=tokens.max_tokens,
        settings={"pooling": "tokens"} if of_tokens else {},
    )
    card.write(work.out)
    shares = (odds / (1 + odds)).expand_as(targets)
    constant = float(binary_cross_entropy(shares, targets, known, reduction="sum"))
    if span_targets:
        constant = (constant + work.params.span_weight * span_targets.constant_loss()) / (1 + work.params.span_weight)
    return report.model_copy(update={"constant_loss": round(constant / max(1, float(known.sum())), 6)})


def _span_targets(
    work: Work[FinetuneParams], tokens: Tokens, texts: Sequence[str], targets: torch.Tensor, known: torch.Tensor
) -> SpanTargets | None:
    if "spans" not in work.inputs:
        return None
    spans = {
        row["text"]: [Span(**span) for span in row["spans"]] for row in pq.read_table(work.inputs["spans"]).to_pylist()
    }
    prepared = list(map(work.params.settings.preparation.prepare, texts))
    token_words = [windows[0][1] for windows in tokens.word_windows(prepared)]
    return SpanTargets(texts, token_words, spans, work.params.labels, targets, known)


def _odds(targets: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    # Half a row more on each side keeps them finite for a label that no row has, or that every row has.
    present, absent = targets.sum(0) + 0.5, (known - targets).sum(0) + 0.5
    # A label that no row speaks of is never trained. At even odds, it would be given to every text.
    return torch.where(known.any(0), present / absent, 0.5 / (len(known) + 0.5))
