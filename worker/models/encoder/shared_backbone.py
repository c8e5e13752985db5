"""Encoder members that begin alike: with one tokenizer, and the same weights in their lower layers.

What they share is computed once. The members of a recipe with `frozen_share` share that part of their layers.
"""

import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import nn

from pctl.shared.errors import MachineError
from pctl.shared.spec import canonical, digest
from pctl.shared.steps import SCORE
from pctl.worker.model_cache import ModelCache
from pctl.worker.models.batches import Batches
from pctl.worker.models.encoder import int8
from pctl.worker.models.encoder.evidence import classify_with_evidence, plain_evidence, word_evidence
from pctl.worker.models.encoder.forward import classify, classify_from, classify_plainly
from pctl.worker.models.encoder.inference import tune_for_scoring
from pctl.worker.models.encoder.member import EncoderMember
from pctl.worker.models.encoder.packed import Batch, can_pack
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.kernels import sharing_weights
from pctl.worker.models.loading import Model
from pctl.worker.models.precision import ComputePrecision
from pctl.worker.models.tokens import Row
from pctl.worker.work import Progress

_CALIBRATION = Path(__file__).with_name("calibration.txt")
"""Fixed texts, so that no score depends on which shard came first."""

_LAY_OUT_FROM = 20_000
"""Tokens. In fp32, laid-out weights save a fifth of the time, and take as much memory again."""


class MemberOutput(NamedTuple):
    probabilities: NDArray[np.float32]
    """Texts by labels."""
    evidence: list[NDArray[np.float32]]
    """Words by labels for each text, if that was asked for."""


class SharedBackbone:
    def __init__(self, first: EncoderMember, model_cache: ModelCache | None) -> None:
        self.members, self._model_cache = [first], model_cache
        self._device = Hardware.choose("fp32").device
        self._depth = len(first.model.base_model.encoder.layer) - 1 if can_pack(first.model) else 0
        self._copy: dict[ComputePrecision, nn.ModuleList] = {}
        self._batches = Batches(self._device)
        self.seconds_preparing = 0.0

    def adopt(self, other: EncoderMember) -> bool:
        """Whether it belongs here."""
        first = self.members[0]
        if not (can_pack(first.model) and _architecture(other.model) == _architecture(first.model)):
            return False
        ours, theirs = first.model.base_model, other.model.base_model
        if not all(_are_equal(*pair) for pair in zip(_stem(ours), _stem(theirs), strict=True)):
            return False
        if (other.card.preparation, other.tokens.identity) != (first.card.preparation, first.tokens.identity):
            return False
        pairs = enumerate(zip(ours.encoder.layer[: self._depth], theirs.encoder.layer[:-1], strict=False))
        shared = min(self._depth, len(theirs.encoder.layer) - 1)
        self._depth = next((depth for depth, pair in pairs if not _are_equal(*pair)), shared)
        self.members.append(other)
        return True

    def prepare(self, text: str) -> str:
        return self.members[0].card.preparation.prepare(text)

    def score(
        self,
        texts: Sequence[str],
        precision: ComputePrecision,
        done: Callable[[float], None],
        progress: Progress,
        *,
        with_evidence: bool = False,
    ) -> list[MemberOutput]:
        """For each member, by its card's labels. The texts are prepared, and `done` is told the share done."""
        if precision == "int8" and not int8.can_convert(self.members[0].model):
            precision = _hardware(precision).precision
        progress(phase="tokenising")
        tokens = self.members[0].tokens
        by_word = list(tokens.word_windows(texts)) if with_evidence else []
        by_text = [[row for row, _ in windows] for windows in by_word] or list(tokens.windows(texts))
        rows = [row for windows in by_text for row in windows]
        progress(phase=f"converting the model to {precision}")
        models = self._models(precision, sum(map(len, rows)))
        if with_evidence:
            outputs = self._batches.run(partial(self._logits_and_evidence, models, precision), rows, done)
            logits = [output[0] for output in outputs]
            evidence = _by_word(texts, by_word, torch.cat([output[1:] for output in outputs]).cpu().numpy())
        else:
            logits = self._batches.run(lambda batch: self._logits(models, precision, batch).unbind(), rows, done)
            evidence = []
        first_windows = np.cumsum([0, *map(len, by_text[:-1])])
        highest = np.maximum.reduceat(torch.stack(logits).sigmoid().cpu().numpy(), first_windows)
        starts = np.cumsum([0, *(len(member.columns) for member in self.members[:-1])])
        columns = [start + member.columns for start, member in zip(starts, self.members, strict=True)]
        return [MemberOutput(highest[:, own], [each[:, own] for each in evidence]) for own in columns]

    @torch.inference_mode()
    def _logits_and_evidence(
        self, models: nn.ModuleList, precision: ComputePrecision, rows: Sequence[Row]
    ) -> list[torch.Tensor]:
        """For each row, its line of `_logits`, and below that a line of evidence for each token."""
        lengths = [len(row) for row in rows]
        with _hardware(precision).autocast():
            if can_pack(models[0]):
                batch = Batch(rows, self._device)
                shared = batch.lower(models[0], self._depth)
                heads = (member.span_head and member.span_head.to(self._device) for member in self.members)
                found = [
                    classify_with_evidence(*each, batch, self._depth, shared)
                    for each in zip(models, heads, strict=True)
                ]
            else:
                found = [(classify(models[0], rows), plain_evidence(models[0], rows))]
        logits = torch.cat([each for each, _ in found], 1)
        evidence = torch.cat([each[: sum(lengths)] for _, each in found], 1).split(lengths)
        return [torch.cat([line[None], lines]) for line, lines in zip(logits, evidence, strict=True)]

    @torch.inference_mode()
    def _logits(self, models: nn.ModuleList, precision: ComputePrecision, rows: Sequence[Row]) -> torch.Tensor:
        """Rows by the outputs of each member in turn."""
        with _hardware(precision).autocast():
            if not can_pack(models[0]):
                return classify(models[0], rows)
            batch = Batch(rows, self._device)
            shared = batch.lower(models[0], self._depth)
            return torch.cat([classify_from(model, batch, self._depth, shared) for model in models], 1)

    @cached_property
    def _plain(self) -> nn.ModuleList:
        first = self.members[0].model.base_model
        for other in (member.model.base_model for member in self.members[1:]):
            other.embeddings = first.embeddings
            for depth in range(self._depth):
                other.encoder.layer[depth] = first.encoder.layer[depth]
        models = nn.ModuleList(member.model for member in self.members).to(self._device)
        if self._device.type != "cpu":  # Kernels differ by card and driver, beyond what any test can cover.
            self.check(models)
        return models

    def check(self, models: nn.ModuleList) -> None:
        """That the packed rows give what transformers does. The lower precisions are then held to those."""
        rows = self._calibration_rows()[:8]
        with torch.inference_mode():
            plain = torch.cat([classify_plainly(model, rows) for model in models], 1)
        if (self._logits(models, "fp32", rows).sigmoid() - plain.sigmoid()).abs().max() > 1e-3:
            raise MachineError("On this device pctl's scores differ from those of transformers. Use another device.")

    def _calibration_rows(self) -> list[Row]:
        texts = _CALIBRATION.read_text(encoding="utf-8").splitlines()
        return self.members[0].tokens.beginnings(list(map(self.prepare, texts)))

    @cached_property
    def _exact(self) -> nn.ModuleList:
        tune_for_scoring(models := sharing_weights(self._plain), _hardware("fp32"), lay_out=False)
        return models

    def _models(self, precision: ComputePrecision, tokens: int) -> nn.ModuleList:
        """Beside the weights as they were loaded, only one copy is held."""
        if precision in self._copy:
            return self._copy[precision]
        if precision == "fp32" and (self._copy or tokens < _LAY_OUT_FROM):
            return self._exact
        self._copy.clear()
        started, models = time.monotonic(), sharing_weights(self._plain)
        if precision == "int8":
            int8.install(models, self._converted(), _hardware(precision).dtype)
        else:
            tune_for_scoring(models, _hardware(precision), lay_out=True)
        self._copy[precision] = models
        self.seconds_preparing += time.monotonic() - started
        return models

    def _converted(self) -> int8.Tensors:
        def convert() -> dict[str, torch.Tensor]:
            rows = self._calibration_rows()
            return int8.convert(self._plain, self._exact, lambda: self._logits(self._exact, "fp32", rows))

        if not self._model_cache:
            return convert()
        # A cached member's folder is named after its content.
        key = ["int8", SCORE.version, int8.weight_limit(), [member.folder.name for member in self.members]]
        folder = self._model_cache.get(
            digest(canonical(key)), lambda draft: save_file(convert(), draft / "int8.safetensors")
        )
        return load_file(folder / "int8.safetensors")


def _by_word(
    texts: Sequence[str], by_word: Sequence[Sequence[tuple[Row, Row]]], tokens: NDArray[np.float32]
) -> list[NDArray[np.float32]]:
    ends = np.cumsum([sum(len(row) for row, _ in windows) for windows in by_word])
    parts = zip(texts, by_word, np.split(tokens, ends[:-1]), strict=True)
    return [word_evidence(text, [numbers for _, numbers in windows], own) for text, windows, own in parts]


def _hardware(precision: ComputePrecision) -> Hardware:
    """Beside int8 products, attention runs in whatever is fastest."""
    return Hardware.choose("auto" if precision == "int8" else precision)


def _architecture(model: Model) -> tuple[object, ...]:
    names = ("model_type", "num_attention_heads", "hidden_act", "layer_norm_eps", "pad_token_id", "position_buckets")
    return can_pack(model), *(getattr(model.config, name, None) for name in (*names, "max_relative_positions"))


def _stem(encoder: Model) -> list[nn.Module]:
    """All that the layers build on."""
    return [
        encoder.embeddings,
        nn.ModuleList(part for name, part in encoder.encoder.named_children() if name != "layer"),
    ]


def _are_equal(first: nn.Module, second: nn.Module) -> bool:
    ours, theirs = first.state_dict(), second.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)
