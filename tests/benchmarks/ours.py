"""pctl's side, within one process: a step called directly, and `pctl.load`."""

import os
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pctl
from pctl.shared import machine
from pctl.shared.params.scoring import ScoreParams, VoteSettings, scores_file
from pctl.shared.records.schemas import OK, SHARD, TRAINING
from pctl.worker.work import Pretrained, Work
from tests.benchmarks.clock import Lap, timed, warm_up_texts
from tests.benchmarks.matrix import layer_operations
from tests.steps import work_for

SEED = 42


class Operations(NamedTuple):
    """For each text."""

    ours: np.ndarray
    """With shared layers once, and the last layer in part."""
    plain: np.ndarray


def train(step, base, rows, labels, settings, out):
    """The seconds from loading to saving, and the training loop's lap."""
    module, looks = import_module(f"pctl.worker.steps.{step}"), []
    machine.keep_freed_memory()  # As a worker does.
    out.mkdir()
    table = pa.Table.from_pylist([row | {"unknown": []} for row in rows], schema=TRAINING)
    pq.write_table(table, file := out.with_suffix(".parquet"))
    work = work_for(
        module,
        {"settings": settings, "seed": SEED} | ({"preparation": {}} if step == "pretrain" else {"labels": labels}),
        inputs={"rows": file},
        out=out,
        base=Pretrained(location=str(base)),
        # The loop reports after its first step and its last, once a GPU has finished them.
        progress=lambda *_, phase="", loss=None: phase or looks.append(time.perf_counter()),
    )
    began = time.perf_counter()
    return timed(module.run, work)[0], Lap(began, looks[0], looks[-1])


def score(member, texts, labels, shard_rows=10_000):
    """The `score` step, from shards to files: its lap, the probabilities, and its reports."""
    from pctl.worker.steps.score import run

    machine.keep_freed_memory()
    params = ScoreParams(
        precision="auto", vote=VoteSettings(labels=labels, weights=[1], thresholds=[0.25] * len(labels))
    )
    shards = [warm_up_texts(texts), *(texts[start : start + shard_rows] for start in range(0, len(texts), shard_rows))]
    with tempfile.TemporaryDirectory() as scratch:
        works = []
        for number, shard in enumerate(shards):
            (out := Path(scratch, str(number))).mkdir()
            pq.write_table(pa.table([shard, shard, [OK] * len(shard)], schema=SHARD), out / "rows")
            works.append(Work(params=params, inputs={"member.0": member, "rows": out / "rows"}, out=out))
        import_module("pctl.worker.models.encoder.scorer")  # A peer's imports are not timed either.
        began = time.perf_counter()
        run(works[0])
        warm = time.perf_counter()
        reports = [run(work).model_dump() for work in works[1:]]
        lap = Lap(began, warm, time.perf_counter())
        table = pa.concat_tables(pq.read_table(work.out / scores_file(0)) for work in works[1:])
    return lap, np.column_stack([column.to_numpy() for column in table.columns]), reports


def predict(environment, model, precision, texts, labels):
    """`pctl.load().predict`, warm: its seconds, the probabilities, its reports, and the operations of one pass."""
    from pctl.worker.models.encoder.scorer import Encoders

    os.environ.update(environment)
    predictor, member_groups, reports, unwatched = pctl.load(model, precision=precision), [], [], Encoders.score
    predictor.predict(warm_up_texts(texts), reads="anything")

    def noting(group, *arguments):
        scored = unwatched(group, *arguments)
        member_groups.append(group)
        reports.append(scored.report.model_dump())
        return scored

    with mock.patch.object(Encoders, "score", noting):
        seconds, predictions = timed(predictor.predict, texts)
    scores = np.array([[prediction.scores[label] for label in labels] for prediction in predictions])
    return (
        seconds,
        scores,
        reports,
        _operations([family for group in member_groups for family in group._backbones], texts),
    )


def _operations(families, texts):
    from pctl.worker.models.encoder.packed import can_pack
    from pctl.worker.models.loading import labels_tokens

    ours, plain = np.zeros((2, len(texts)))
    for family in families:
        lengths = np.array([len(row) for row in family.members[0].tokens.beginnings(texts)], float)
        for place, model in enumerate(member.model for member in family.members):
            layers, layer = model.config.num_hidden_layers, layer_operations(model.config, lengths)
            last = layer_operations(model.config, lengths, first_only=can_pack(model) and not labels_tokens(model))
            ours += (layers - 1 - (family._depth if place else 0)) * layer + last
            plain += layers * layer
    return Operations(ours, plain)
