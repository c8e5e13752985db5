"""Scoring with a T5 member."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from pctl.shared.errors import StepError
from pctl.shared.records.member import MemberCard
from pctl.worker.models.hardware import Hardware, within_memory
from pctl.worker.models.kernels import FrozenLinear, has_onednn, replace_modules
from pctl.worker.models.loading import load_tokenizer
from pctl.worker.models.members import LoadOptions, Probabilities, SingleScorer
from pctl.worker.models.t5 import constrained, free
from pctl.worker.models.t5.adapters import load_lora, load_prompt
from pctl.worker.models.t5.base import load_base
from pctl.worker.models.t5.card import T5Card
from pctl.worker.models.t5.inputs import Inputs
from pctl.worker.models.t5.names import Floats, Names
from pctl.worker.models.t5.network import Decoder, Network
from pctl.worker.work import Pretrained, Progress

_BATCH_TOKENS = {"cpu": 4096, "cuda": 16384}
"""Of the encoder, padding included."""


def load(folders: Sequence[Path], options: LoadOptions) -> "T5":
    [folder], base = folders, options.base
    card = MemberCard.read(folder)
    if base is None:
        raise StepError("A T5 member holds only adapters, and the base that it was trained on was not given.")
    own, hardware = T5Card.of(card), Hardware.choose(options.precision)
    t5 = load_base(base, own.lora, hardware)
    load_lora(t5, folder, own.lora)
    if has_onednn(hardware):
        for block in (*t5.encoder.block, *t5.decoder.block):
            # In a quantised base, attention still has its LoRA layers, whose weights are read as they are.
            replace_modules(block if own.lora.quantization == "none" else block.layer[-1], torch.nn.Linear, _laid_out)
    network = Network(t5, load_prompt(folder) if own.prompt_tune.epochs else None)
    return T5(network, base, card, hardware)


def _laid_out(linear: torch.nn.Linear) -> torch.nn.Module:
    frozen = FrozenLinear(linear, linear.weight.dtype)
    frozen.weight = torch.nn.Parameter(linear.weight.new_empty(0))  # Or the base would be in memory twice.
    return frozen


class T5(SingleScorer):
    def __init__(self, network: Network, base: Pretrained, card: MemberCard, hardware: Hardware) -> None:
        super().__init__(card, hardware.precision)
        own = T5Card.of(card)
        self._network, self._settings, self._follows = network, own.prompt_tune, np.array(own.follows)
        self._tokenizer = load_tokenizer(base)
        self._names = Names(own.names, self._tokenizer)
        self._inputs = Inputs(self._tokenizer, network.t5, own.lora, network.soft_tokens)
        self._batch_tokens = _BATCH_TOKENS[hardware.device.type]

    def probabilities(self, texts: Sequence[str], progress: Progress) -> Probabilities:
        """A long text gets each label's highest probability in any of its windows."""
        progress(phase="tokenising")
        windows = [(text, row) for text, rows in enumerate(self._inputs.windows(texts)) for row in rows]
        windows.sort(key=lambda window: -len(window[1]))
        scores = np.zeros((len(texts), len(self.card.labels)), np.float32)
        done = 0

        def size() -> int:
            return max(1, self._batch_tokens // (self._network.soft_tokens + len(windows[done][1])))

        def score_batch() -> int:
            owners, rows = zip(*windows[done : done + size()], strict=True)
            np.maximum.at(scores, list(owners), self._decode(rows))
            return len(rows)

        def halve() -> bool:
            was = size()
            self._batch_tokens //= 2
            return was > 1

        while done < len(windows):
            done += within_memory(score_batch, halve)
            progress(done, len(windows))
        if np.isnan(scores).any():
            raise StepError("The member gave NaN for a probability, so its weights are unusable. Train it again.")
        return scores

    @torch.inference_mode()
    def _decode(self, rows: Sequence[list[int]]) -> Floats:
        decoder = Decoder(self._network, rows)
        if self._settings.decoding == "constrained":
            return constrained.probabilities(decoder, self._names, self._follows, self._settings.min_branch)
        written = free.generate(decoder, self._names.eos, self._settings.max_new_tokens)
        given, dropped = free.read(written, self._names, self._tokenizer)
        self.counts += dropped
        return given
