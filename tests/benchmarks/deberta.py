"""DeBERTa-v3-base's shape, with random weights and the tokenizer of `--base`: pctl beside stock transformers."""

import numpy as np

from pctl.shared.params.encoder import Finetune
from tests.benchmarks import generated, ours
from tests.benchmarks.corpus import LABELS, memes, short_texts
from tests.benchmarks.harness import contend, fresh, print_table, settings_for
from tests.benchmarks.peers import batching, stock, trainer
from tests.benchmarks.training import print_steps


def run(bench):
    size, precision = "tiny" if bench.tiny else "base", bench.processor.precision
    base = fresh(generated.encoder, bench.scratch / "deberta", "deberta-v2", size, bench.base)
    stage = Finetune(frozen_share=0, pooling="first")
    settings = settings_for(bench, stage, bench.epochs or 1)
    rows = [row | {"text": stage.preparation.prepare(row["text"])} for row in memes(bench)[: bench.train_rows or 96]]
    print_steps(
        f"Fine-tuning all layers of a random DeBERTa-v3-{size} on {len(rows)} memes for {settings['epochs']} epoch(s), "
        f"in {precision}.",
        contend(trainer.finetune, base, rows, LABELS, settings),
        contend(ours.train, "finetune", base, rows, LABELS, settings, bench.scratch / "deberta-trained"),
    )
    texts = short_texts(bench, [base], bench.subset)
    # Each call projects all the relative positions, so the peer gains from larger batches.
    options = {"batch_tokens": (512, 1024, 2048), "trial_rows": len(texts) // 4}
    peer = contend(batching.vote, stock.runtime, [precision], [base], [1], texts, **options)
    own = contend(ours.score, base, texts, LABELS)
    runs = {f"transformers, sorted, {peer.value[2]}": peer, f"pctl's step, {own.value[2][0]['precision']}": own}
    print_table(
        f"Scoring {len(texts)} memes with it, once it is loaded. The two differ by "
        f"{np.abs(own.value[1] - peer.value[1]).mean():.5f} in a probability, on average.",
        ["Scoring", "Rows/s", "Against transformers", "Peak MB"],
        [
            [
                name,
                f"{len(texts) / run.value[0].seconds:.1f}",
                f"{peer.value[0].seconds / run.value[0].seconds:.2f}x",
                f"{run.megabytes:,}",
            ]
            for name, run in runs.items()
        ],
    )
