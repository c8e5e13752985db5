"""Scoring with one member: pctl beside its peers, from the same texts to probabilities, with the model loaded."""

import json
import warnings
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import transformers

from pctl.shared.member import MemberCard
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.dumps import read_dump
from pctl.shared.tables.schemas import OK, SCORES_FILE, SHARD
from pctl.worker.hardware import Hardware
from pctl.worker.steps import score
from pctl.worker.work import Work
from tests.benchmarks.harness import fresh, print_table, timed
from tests.benchmarks.training import finetune_step

THRESHOLD = 0.25
SOURCES = ("semeval2021/dev_set_task1.txt", "semeval2021/training_set_task1.txt", "ptc/sentences.jsonl")
PIPELINE, EXACT = "`transformers.pipeline`", "transformers, sorted by length, fp32"


def run(bench):
    member = bench.member or bench.scratch / "member"
    if not member.exists():
        fresh(finetune_step, bench)
    texts = _texts(bench, member)
    results = {name: fresh(_best, member, texts, bench.scratch, *how) for name, how in _contenders().items()}
    results["`pctl submit score --out`, the whole command"] = _command(bench, member, texts)
    exact, rows = results[EXACT][1], []
    for name, (seconds, scores) in results.items():
        same = ((scores >= THRESHOLD) == (exact >= THRESHOLD)).all(1).mean()
        speed = [f"{len(texts) / seconds:.1f}", f"{results[PIPELINE][0] / seconds:.2f}x"]
        rows.append([name, *speed, f"{same:.1%}", f"{np.abs(scores - exact).mean():.5f}"])
    print_table(
        f"Scoring {len(texts)} distinct texts with one member. Sorted peers show the best of several batch sizes.",
        ["Scoring", "Rows/s", "Against the pipeline", "Same labels as fp32", "Mean absolute error"],
        rows,
    )
    print(
        f"\n`pctl status`: {np.median([timed(bench.pctl, 'status')[0] for _ in range(5)]):.2f} s, the median of five."
    )


def _contenders():
    """By name: a function that loads the model and returns one that scores, its option, and the batch sizes to try."""
    hardware = Hardware.choose("auto")
    sizes = (8, 16, 32) if hardware.device.type == "cpu" else (64, 256, 1024)
    contenders = {
        PIPELINE: (_pipeline, None, [1]),
        f"{PIPELINE}, batches of 32": (_pipeline, None, [32]),
        EXACT: (_transformers, torch.float32, sizes[:2]),
    }
    if hardware.precision == "bf16":
        contenders["transformers, sorted by length, bf16"] = (_transformers, torch.bfloat16, sizes)
    if hardware.device.type == "cpu" and find_spec("openvino"):
        contenders[f"OpenVINO, sorted by length, {hardware.precision}"] = (_openvino, hardware.precision, sizes)
    elif hardware.device.type == "cpu":
        print("\nOpenVINO, the fastest peer, is left out. Install the `benchmark` extra to have it.")
    # Each size is a run, so pctl and its sorted peers get the best of as many.
    contenders["pctl's step, fp32"] = (_step, "fp32", sizes[:2])
    return contenders | {f"pctl's step, {hardware.precision}": (_step, hardware.precision, sizes)}


def _texts(bench, member):
    """Prepared, distinct and within one window, so that every contender does the same work."""
    card, tokenizer = MemberCard.read(member), transformers.AutoTokenizer.from_pretrained(member)
    texts = {}
    for source in SOURCES:
        for shard in read_dump([bench.data / source], Columns(), 1000):
            prepared = [card.preparation.prepare(row["text"]) for row in shard.to_pylist() if row["status"] == OK]
            texts |= dict.fromkeys(text for text in prepared if len(tokenizer.encode(text)) <= card.max_tokens)
            if len(texts) >= bench.rows:
                return list(texts)[: bench.rows]
    return list(texts)


def _best(member, texts, scratch, load, option, sizes):
    predict = load(member, option, scratch)
    predict(texts[:16], sizes[0])
    return min((timed(predict, texts, size) for size in sizes), key=lambda result: result[0])


def _pipeline(member, _option, _scratch):
    pipeline = transformers.pipeline("text-classification", str(member), top_k=None)
    labels = MemberCard.read(member).labels

    def predict(texts, size):
        rows = [{each["label"]: each["score"] for each in row} for row in pipeline(texts, batch_size=size)]
        return np.array([[row[label] for label in labels] for row in rows])

    return predict


def _sorted(member, logits):
    tokenizer = transformers.AutoTokenizer.from_pretrained(member)

    @torch.inference_mode()
    def predict(texts, size):
        ids = tokenizer(texts)["input_ids"]
        order = np.argsort([len(row) for row in ids])
        batches = ([ids[row] for row in order[start : start + size]] for start in range(0, len(ids), size))
        found = torch.cat([logits(tokenizer.pad({"input_ids": batch}, return_tensors="pt")) for batch in batches])
        return found.float().sigmoid().cpu().numpy()[order.argsort()]

    return predict


def _transformers(member, dtype, _scratch):
    device = Hardware.choose("auto").device
    model = transformers.AutoModelForSequenceClassification.from_pretrained(member, dtype=dtype).to(device)
    return _sorted(member, lambda batch: model(**batch.to(device)).logits)


class _Logits(torch.nn.Module):
    def __init__(self, member):
        super().__init__()
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(member)

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def _openvino(member, precision, _scratch):
    import openvino

    warnings.simplefilter("ignore")  # Tracing warns of each branch that it fixes. The table shows whether one mattered.

    # With padding in the example, or the trace would leave the mask out.
    example = (torch.full((2, 8), 5), torch.tensor([[1] * 8, [1] * 5 + [0] * 3]))
    converted = openvino.convert_model(_Logits(member).eval(), example_input=example)
    compiled = openvino.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": precision.replace("fp", "f")})
    return _sorted(
        member, lambda batch: torch.from_numpy(compiled([batch.input_ids.numpy(), batch.attention_mask.numpy()])[0])
    )


def _step(member, precision, scratch):
    def predict(texts, _size):
        pq.write_table(pa.table([texts, texts, [OK] * len(texts)], schema=SHARD), scratch / "shard.parquet")
        inputs = {"member": member, "rows": scratch / "shard.parquet"}
        score.run(Work(params={"precision": precision}, inputs=inputs, out=scratch))
        return np.column_stack([column.to_numpy() for column in pq.read_table(scratch / SCORES_FILE).columns])

    return predict


def _command(bench, member, texts):
    dump, out = bench.scratch / "dump.jsonl", bench.scratch / "scored.jsonl"
    dump.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    bench.pctl("models", "import", member, "--name", "imported")
    seconds, _ = timed(bench.pctl, "submit", "score", dump, "--model", "imported", "--out", out)
    rows = [json.loads(line)["scores"] or {} for line in out.read_text().splitlines()]
    labels = MemberCard.read(member).labels
    # A row that was turned away counts as one with no labels.
    return seconds, np.array([[row.get(label, 0.0) for label in labels] for row in rows])
