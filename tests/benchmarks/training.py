"""Fine-tuning one seed: pctl beside the transformers Trainer, with the same rows, settings and precision."""

import json

import pyarrow.parquet as pq
import transformers

from pctl.shared.labels import persuasion_labels
from pctl.shared.params.encoder import Finetune
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.labelled import read_training
from pctl.worker.hardware import Hardware
from pctl.worker.work import Pretrained, Work
from tests.benchmarks.harness import fresh, print_table, timed

SEED = 42


def run(bench):
    fresh(_warm_disk, bench.base)
    peer_process, peer = timed(fresh, _trainer, bench)
    step, report = fresh(finetune_step, bench)
    file = bench.scratch / "train.json"
    file.write_text(json.dumps(_memes(bench).select(["id", "text", "labels"]).to_pylist()))
    options = ("--train", file, "--base", bench.base, "--seeds", SEED, "--set", f"epochs={bench.epochs}")
    command, _ = timed(bench.pctl, "submit", "train", *options, "--name", "trained", "--wait")
    print_table(
        f"Fine-tuning {bench.base} on {report['rows']} memes for {bench.epochs} epoch(s), in {report['precision']}. "
        "The Trainer has dynamic padding and fused AdamW.",
        ["Training", "Seconds", "Against the Trainer"],
        [
            ["`Trainer`, from loading to saving", f"{peer:.1f}", "1.00x"],
            ["pctl's step, from loading to saving", f"{step:.1f}", f"{peer / step:.2f}x"],
            ["`Trainer`, the whole process", f"{peer_process:.1f}", "1.00x"],
            ["`pctl submit train --wait`", f"{command:.1f}", f"{peer_process / command:.2f}x"],
        ],
    )


def finetune_step(bench):
    """Leaves the member in `scratch / "member"`."""
    from pctl.worker.steps import finetune

    rows, out = bench.scratch / "train.parquet", bench.scratch / "member"
    pq.write_table(_memes(bench), rows)
    out.mkdir(exist_ok=True)
    params = {"settings": {"epochs": bench.epochs}, "seed": SEED, "labels": persuasion_labels().names}
    return timed(
        finetune.run, Work(params=params, inputs={"rows": rows}, out=out, base=Pretrained(location=bench.base))
    )


def _memes(bench):
    file = bench.data / "semeval2021" / "training_set_task1.txt"
    return read_training(file, persuasion_labels(), Columns()).slice(0, bench.train_rows)


def _warm_disk(base):
    """So that whoever goes first pays for no download and no cold read."""
    transformers.AutoTokenizer.from_pretrained(base)
    for weight in transformers.AutoModel.from_pretrained(base).parameters():
        weight.sum()


def _trainer(bench):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

    settings, labels, memes = Finetune(), persuasion_labels().names, _memes(bench).to_pylist()
    hardware = Hardware.choose(settings.precision)
    arguments = TrainingArguments(
        output_dir=bench.scratch / "trainer",
        num_train_epochs=bench.epochs,
        per_device_train_batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
        warmup_steps=settings.warmup,
        lr_scheduler_type=settings.schedule,
        optim="adamw_torch_fused",
        bf16=hardware.precision == "bf16",
        use_cpu=hardware.device.type == "cpu",
        seed=SEED,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )

    def fit():
        tokenizer = AutoTokenizer.from_pretrained(bench.base)
        model = AutoModelForSequenceClassification.from_pretrained(
            bench.base, num_labels=len(labels), problem_type="multi_label_classification", dtype="float32"
        )
        rows = [
            dict(tokenizer(settings.preparation.prepare(meme["text"]), truncation=True, max_length=settings.max_tokens))
            | {"labels": [float(label in meme["labels"]) for label in labels]}
            for meme in memes
        ]
        trainer = Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        trainer.save_model()

    return timed(fit)[0]
