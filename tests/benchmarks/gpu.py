"""The large models on one GPU, with random weights and generated rows. `--tiny` tries it out on any machine."""

from functools import partial

import numpy as np

from pctl.shared.params.encoder import Finetune
from pctl.shared.params.t5 import Lora
from tests.benchmarks import generated, ours
from tests.benchmarks.generated import LABELS
from tests.benchmarks.harness import HAS_COMMAND, command, contend, fresh, print_table, reports, settings_for
from tests.benchmarks.peers import batching, stock, trainer

ROWS = {"score": 50_000, "finetune": 3200, "lora": 320, "dump": 1_000_000}
TINY_ROWS = {"score": 200, "finetune": 48, "lora": 24, "dump": 400}


def run(bench):
    if bench.processor.device != "cuda" and not bench.tiny:
        raise SystemExit("torch finds no GPU. Add --tiny to try this suite out on a CPU.")
    counts = TINY_ROWS if bench.tiny else ROWS
    works = {
        "Scoring with RoBERTa-large": partial(_scoring, "roberta", counts["score"]),
        "Scoring with DeBERTa-v3-large": partial(_scoring, "deberta-v2", counts["score"]),
        "Fine-tuning RoBERTa-large": partial(_finetuning, counts["finetune"]),
        "LoRA on FLAN-T5-XL": partial(_lora, counts["lora"]),
        "A dump through a local worker": partial(_dump, counts["dump"]),
    }
    for title, work in bench.wanted(works).items():
        work(bench, title + " (tiny)" * bench.tiny)


def _scoring(family, count, bench, title):
    member, texts = _encoder(bench, family), [row["text"] for row in generated.rows(count)]
    tries = {"batch_tokens": [512, 1024] if bench.tiny else [4096, 8192, 16384, 32768, 65536], "trial_rows": count // 2}
    peer = contend(batching.vote, stock.runtime, [bench.processor.precision], [member], [1], texts, **tries)
    own = contend(ours.score, member, texts, LABELS)
    paths = " and ".join(sorted({report["precision"] for report in own.value[2]}))
    runs = {f"transformers, sorted, {peer.value[2]}": peer, f"pctl's step, from shard to file, {paths}": own}
    apart = np.abs(own.value[1] - peer.value[1]).mean()
    title = f"{title}: {count:,} rows. The two differ by {apart:.5f} in a probability, on average."
    _print(title, count, {name: (run, run.value[0]) for name, run in runs.items()})


def _finetuning(count, bench, title):
    base, rows = _encoder(bench, "roberta"), generated.rows(count)
    settings = settings_for(bench, Finetune(batch_size=16, frozen_share=0, pooling="first"), 1)
    peer = contend(trainer.finetune, base, rows, LABELS, settings)
    _training(bench, title, "finetune", base, rows, settings, {"`Trainer`": peer})


def _lora(count, bench, title):
    base = fresh(generated.t5, bench.scratch / "gpu-t5", "tiny" if bench.tiny else "xl")
    rows, settings = generated.rows(count), settings_for(bench, Lora(), 1)
    peer = contend(trainer.lora, base, rows, LABELS, settings, as_in_paper=True)
    _training(bench, title, "lora", base, rows, settings, {"peft in 8 bits, as in the paper": peer})


def _training(bench, title, step, base, rows, settings, peers):
    runs = peers | {"pctl's step": contend(ours.train, step, base, rows, LABELS, settings, bench.scratch / step)}
    title = f"{title}: {len(rows):,} rows in batches of {settings['batch_size']}, in {settings['precision']}."
    _print(title, len(rows) - settings["batch_size"], {name: (run, run.value[1]) for name, run in runs.items()})


def _dump(count, bench, title):
    if not HAS_COMMAND:
        print(f"{title} is left out, because the command needs Python 3.15.")
        return
    dump = bench.local.write("gpu-dump.jsonl", ({"text": row["text"]} for row in generated.rows(count, seed=1)))
    command(bench.local, "models", "import", _encoder(bench, "roberta"), "--name", "large")
    run = command(bench.local, "submit", "score", dump, "--model", "large", "--out", "gpu-scored.parquet")
    assert sum(report["rows"] for report in reports(bench.local, run.value, "score")) == count
    busy = [sample.at for sample in run.gpu if sample.busy] or [0]
    figures = {
        "Seconds": f"{run.seconds:.1f}",
        "Rows/s": f"{count / run.seconds:,.0f}",
        "GPU busy": run.busy(),
        "From its first work to its last": run.busy(busy[0], busy[-1]),
        "Peak GPU MB": run.gpu_megabytes,
        "Peak MB": f"{run.megabytes:,}",
    }
    title = f"{title}: the whole `pctl submit score --out`, on {count:,} rows with one RoBERTa."
    print_table(title, list(figures), [figures.values()])


def _encoder(bench, family):
    folder = bench.scratch / f"gpu-{family}"
    return folder if folder.exists() else fresh(generated.encoder, folder, family, "tiny" if bench.tiny else "large")


def _print(title, rows, runs):
    """The peer comes first."""
    _, peer = next(iter(runs.values()))
    print_table(
        title,
        ["", "Warm-up, s", "Rows/s after it", "Against the peer", "GPU busy", "Peak GPU MB", "Peak MB"],
        [
            [
                name,
                f"{lap.warm_up:.1f}",
                f"{rows / lap.seconds:,.1f}",
                f"{peer.seconds / lap.seconds:.2f}x",
                run.busy(lap.warm, lap.ended),
                run.gpu_megabytes,
                f"{run.megabytes:,}",
            ]
            for name, (run, lap) in runs.items()
        ],
    )
