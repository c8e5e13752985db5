"""LoRA on FLAN-T5-base: pctl beside peft with Seq2SeqTrainer and `generate`, at the same precision and quantisation.

Both load the base in the same way, so loading is not timed.
"""

import json
import shutil

import pyarrow.parquet as pq
import torch
import transformers
from peft import PeftModel

from pctl.shared.labels import persuasion_labels
from pctl.shared.member import CARD, MemberCard
from pctl.shared.params.t5 import NONE, Lora, PromptTune
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.labelled import read_training
from pctl.worker.hardware import Hardware
from pctl.worker.steps import lora
from pctl.worker.t5.adapters import LORA, new_lora
from pctl.worker.t5.base import load_base
from pctl.worker.work import Pretrained, Work
from tests.benchmarks.harness import fresh, print_table, timed
from tests.loaded import Loaded

BASE = Pretrained(location="google/flan-t5-base")
SEED = 42
TRAIN_ROWS, SCORE_ROWS, GENERATE_BATCH = 96, 160, 32
MEMBER_ROWS = 400
"""The member that both score with must have learnt to write names, or neither does a real amount of work."""
LABELS = persuasion_labels().names


def run(bench):
    fresh(_lora_step, bench, "member", MEMBER_ROWS, "none")
    lines = []
    for quantization in ("8bit", "none"):
        peer, ours = fresh(_peer, bench, quantization), fresh(_pctl, bench, quantization)
        lines += [
            [what, quantization, f"{theirs:.1f}", f"{own:.1f}", f"{own / theirs:.2f}x"]
            for what, theirs, own in (
                ("Training, against `Seq2SeqTrainer`", peer["train"], ours["train"]),
                ("Scoring, against `generate`", peer["generate"], ours["score"]),
                ("Scoring, against `generate` on rows sorted by length", peer["sorted"], ours["score"]),
            )
        ]
    print_table(
        f"{BASE.location} in {Hardware.choose('auto').precision}: training on {TRAIN_ROWS} memes, and scoring "
        f"{SCORE_ROWS}. `generate` is greedy and gives one list of labels; pctl gives every label's probability.",
        ["T5", "Quantisation", "Peer, rows/s", "pctl, rows/s", "Against the peer"],
        lines,
    )


def _memes(bench):
    return read_training(bench.data / "semeval2021" / "training_set_task1.txt", persuasion_labels(), Columns())


def _texts(bench):
    return _memes(bench)["text"].to_pylist()[-SCORE_ROWS:]


def _lora_step(bench, name, count, quantization):
    rows, out = bench.scratch / f"t5-{name}.parquet", bench.scratch / f"t5-{name}"
    pq.write_table(_memes(bench).slice(0, count), rows)
    out.mkdir()
    params = {"settings": {"epochs": 1, "quantization": quantization}, "seed": SEED, "labels": LABELS}
    return lora.run(Work(params=params, inputs={"rows": rows}, out=out, base=BASE))


def _pctl(bench, quantization):
    report = _lora_step(bench, quantization, TRAIN_ROWS, quantization)
    folder = shutil.copytree(bench.scratch / "t5-member", bench.scratch / f"t5-member-{quantization}")
    card = MemberCard.read(folder).model_dump()
    card["settings"]["lora"]["quantization"] = quantization
    (folder / CARD).write_text(json.dumps(card))
    seconds, _ = timed(Loaded(folder, base=BASE).score, _texts(bench))
    return {"train": TRAIN_ROWS / report["seconds"], "score": SCORE_ROWS / seconds}


def _peer(bench, quantization):
    settings, hardware = Lora(quantization=quantization), Hardware.choose("auto")
    tokenizer = transformers.AutoTokenizer.from_pretrained(BASE.location)
    training, _ = timed(_trainer(bench, settings, hardware, tokenizer).train)
    model = PeftModel.from_pretrained(load_base(BASE, settings, hardware), bench.scratch / "t5-member" / LORA)
    model = (model.merge_and_unload() if quantization == "none" else model).eval()
    texts = [settings.prompt + settings.preparation.prepare(text) for text in _texts(bench)]

    @torch.inference_mode()
    def generate(texts):
        for start in range(0, len(texts), GENERATE_BATCH):
            batch = texts[start : start + GENERATE_BATCH]
            inputs = tokenizer(
                batch, padding=True, truncation=True, max_length=settings.max_tokens, return_tensors="pt"
            )
            written = model.generate(**inputs.to(hardware.device), max_new_tokens=PromptTune().max_new_tokens)
            tokenizer.batch_decode(written, skip_special_tokens=True)

    return {
        "train": TRAIN_ROWS / training,
        "generate": SCORE_ROWS / timed(generate, texts)[0],
        "sorted": SCORE_ROWS / timed(generate, sorted(texts, key=len))[0],
    }


def _trainer(bench, settings, hardware, tokenizer):
    names = dict(zip(LABELS, settings.names_for(LABELS), strict=True))
    rows = [
        tokenizer(
            settings.prompt + settings.preparation.prepare(meme["text"]),
            text_target=", ".join(names[label] for label in meme["labels"]) or NONE,
            truncation=True,
            max_length=settings.max_tokens,
        )
        for meme in _memes(bench).slice(0, TRAIN_ROWS).to_pylist()
    ]
    arguments = transformers.Seq2SeqTrainingArguments(
        output_dir=bench.scratch / "t5-trainer",
        num_train_epochs=1,
        per_device_train_batch_size=settings.batch_size,
        learning_rate=settings.learning_rate,
        optim="adamw_torch_fused",
        bf16=hardware.precision == "bf16",
        use_cpu=hardware.device.type == "cpu",
        seed=SEED,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    # Without `prepare_model_for_kbit_training`, whose fp32 layers and checkpointing would slow the peer down.
    model = new_lora(load_base(BASE, settings, hardware), settings)
    collator = transformers.DataCollatorForSeq2Seq(tokenizer)
    trainer = transformers.Seq2SeqTrainer(model, arguments, data_collator=collator, train_dataset=rows)
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer
