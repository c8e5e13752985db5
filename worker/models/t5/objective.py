"""What both stages train on: writing each row's labels as a list of names."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch
from torch.nn import functional

from pctl.shared.params.t5 import Lora
from pctl.worker.models.t5.card import T5Card
from pctl.worker.models.t5.inputs import Inputs
from pctl.worker.models.t5.names import Names
from pctl.worker.models.t5.network import Decoder, Network
from pctl.worker.models.training import Objective


@dataclass(frozen=True)
class Example:
    text: str
    labels: list[int]
    """In the file's order."""
    unknown: list[int]


def read_examples(path: Path, labels: Sequence[str], settings: Lora) -> list[Example]:
    numbers = {label: number for number, label in enumerate(labels)}
    preparation = settings.preparation

    def numbered(given: list[str] | None) -> list[int]:
        return [numbers[label] for label in dict.fromkeys(given or []) if label in numbers]

    rows = pq.read_table(path, columns=["text", "labels", "unknown"]).to_pylist()
    return [
        Example(preparation.prepare(row["text"]), numbered(row["labels"]), numbered(row["unknown"])) for row in rows
    ]


def label_order(examples: Sequence[Example], labels: int, settings: Lora) -> list[list[float]]:
    """At [a][b], how often b comes after a in the targets that have both. It is a half where none has."""
    counts = np.full((labels, labels), 0.1)
    if settings.label_order == "kept":
        for example in examples:
            for pair in combinations(example.labels, 2):
                counts[pair] += 1
    shares: list[list[float]] = (counts / (counts + counts.T) * (1 - np.eye(labels))).round(3).tolist()
    return shares


def writing_labels(network: Network, tokenizer: Any, card: T5Card, examples: Sequence[Example]) -> Objective:
    names = Names(card.names, tokenizer)
    soft_tokens = network.soft_tokens
    rows = Inputs(tokenizer, network.t5, card.lora, soft_tokens).beginnings([example.text for example in examples])

    def loss(batch: list[int]) -> torch.Tensor:
        decoder = Decoder(network, [rows[number] for number in batch])
        targets: list[int] = []
        excused: list[tuple[int, int]] = []
        for row, number in enumerate(batch):
            labels = examples[number].labels
            if card.lora.label_order == "shuffled":
                labels = [labels[place] for place in torch.randperm(len(labels)).tolist()]
            target = names.target(labels)
            decoder.add(row, decoder.begin(row), target[:-1])
            excused += [(len(targets) + at, token) for at, token in names.excused(labels, examples[number].unknown)]
            targets += target
        logits = decoder.logits(range(len(targets)))
        if excused:
            logits[tuple(map(network.tensor, zip(*excused, strict=True)))] = -torch.inf
        return functional.cross_entropy(logits, network.tensor(targets), reduction="sum")

    terms = [len(names.target(example.labels)) for example in examples]
    return Objective(loss=loss, terms=terms, tokens=[soft_tokens + len(row) for row in rows])
