"""Fine-tuning one seed with the default recipe's settings: the whole command, beside the Trainer's whole process."""

from functools import partial

import numpy as np

from pctl.scheduler.recipes import load_recipe
from tests.benchmarks.corpus import LABELS, memes
from tests.benchmarks.harness import command, contend, each, fresh, print_table, reports, settings_for
from tests.benchmarks.matrix import layer_operations
from tests.benchmarks.ours import SEED
from tests.benchmarks.peers import trainer


def run(bench):
    recipe = load_recipe("default").finetune
    settings = settings_for(bench, recipe, bench.epochs or recipe.epochs)
    rows = [row | {"text": recipe.preparation.prepare(row["text"])} for row in memes(bench)[: bench.train_rows]]
    config, lengths = fresh(warm_disk, bench.base, [row["text"] for row in rows])
    layers = min(recipe.layers or config.num_hidden_layers, config.num_hidden_layers)
    frozen, epochs = recipe.frozen_layers(layers), settings["epochs"]
    layer = layer_operations(config, lengths).sum()
    last = layer_operations(config, lengths, first_only=recipe.pooling == "first").sum()

    # A trained layer costs three forward passes. pctl runs the frozen ones once, and the Trainer in each epoch.
    def theirs(depth):
        run = contend(trainer.finetune, bench.base, rows, LABELS, settings, depth)
        return run, epochs * (depth + 3 * (layers - depth)) * layer

    def ours(depth, *more):
        options = ["--train", bench.local.write("train.jsonl", rows), "--base", bench.base, "--seeds", SEED, *more]
        run = command(
            bench.local,
            "submit",
            "train",
            *options,
            "--set",
            f"epochs={epochs}",
            "--set",
            "corpus.epochs=0",
            "--name",
            "one",
            "--wait",
        )
        assert reports(bench.local, run.value, "finetune")[0]["precision"] == settings["precision"]
        return run, depth * layer + 3 * epochs * ((layers - depth - 1) * layer + last)

    contenders = {"`Trainer`, all layers": partial(theirs, 0), "`pctl submit train --wait`": partial(ours, frozen)}
    if frozen:
        contenders[f"`Trainer`, {frozen} layers frozen"] = partial(theirs, frozen)
        contenders["pctl with `--set frozen_share=0`"] = partial(ours, 0, "--set", "frozen_share=0")
    runs = each(bench.wanted(contenders))
    peers = {name: run.seconds for name, (run, _) in runs.items() if "Trainer" in name}
    print_table(
        f"Fine-tuning {bench.base} on {len(rows)} memes for {epochs} epoch(s), in {settings['precision']}. "
        f"The recipe freezes {frozen} of {layers} layers.",
        ["Training", "Seconds", *(f"Against {name}" for name in peers), "Matrix rate", "Peak MB"],
        [
            [
                name,
                f"{run.seconds:.1f}",
                *(f"{seconds / run.seconds:.2f}x" for seconds in peers.values()),
                bench.processor.share({settings["precision"]: operations}, run.seconds),
                f"{run.megabytes:,}",
            ]
            for name, (run, operations) in runs.items()
        ],
    )


def print_steps(title, peer, ours):
    """Two runs of a training function, each timed from loading to saving."""
    print_table(
        title,
        ["From loading to saving", "Seconds", "Against the `Trainer`", "Peak MB"],
        [
            [name, f"{run.value[0]:.1f}", f"{peer.value[0] / run.value[0]:.2f}x", f"{run.megabytes:,}"]
            for name, run in {"`Trainer`": peer, "pctl's step": ours}.items()
        ],
    )


def warm_disk(base, texts):
    """So that whoever goes first pays for no download and no cold read. Gives the config and the texts' lengths."""
    import transformers

    model = transformers.AutoModel.from_pretrained(base)
    for weight in model.parameters():
        weight.sum()
    ids = transformers.AutoTokenizer.from_pretrained(base)(texts)["input_ids"]
    return model.config, np.array(list(map(len, ids)), float)
