"""Masked-language-model training: pctl's step, beside the Trainer with its collator for that."""

from pctl.shared.params.encoder import Pretrain
from tests.benchmarks import ours
from tests.benchmarks.corpus import LABELS, memes
from tests.benchmarks.harness import contend, fresh, settings_for
from tests.benchmarks.peers import trainer
from tests.benchmarks.training import print_steps, warm_disk


def run(bench):
    rows, settings = memes(bench)[: bench.train_rows or 160], settings_for(bench, Pretrain(), bench.epochs or 1)
    fresh(warm_disk, bench.base, ["a text"])
    print_steps(
        f"Pretraining {bench.base} on {len(rows)} memes for {settings['epochs']} epoch(s), in {settings['precision']}.",
        contend(trainer.pretrain, bench.base, rows, settings),
        contend(ours.train, "pretrain", bench.base, rows, LABELS, settings, bench.scratch / "pretrained"),
    )
