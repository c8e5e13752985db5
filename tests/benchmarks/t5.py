"""LoRA on FLAN-T5-base: pctl beside peft with the Trainer and `generate`, at the same precision and quantisation.

Both load the base in the same way, so neither loading nor the first training step is timed.
"""

import json
import shutil

import torch
import transformers

from pctl.shared.params.t5 import Lora, PromptTune
from pctl.shared.records.member import CARD, MemberCard
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.t5.base import load_base
from pctl.worker.work import Pretrained
from tests.benchmarks import generated, ours
from tests.benchmarks.clock import timed
from tests.benchmarks.corpus import LABELS, memes
from tests.benchmarks.harness import contend, fresh, print_table, settings_for
from tests.benchmarks.peers import trainer
from tests.loaded import Loaded

TRAIN_ROWS, SCORE_ROWS, GENERATE_BATCH = 96, 160, 32
MEMBER_ROWS = 400
"""The member that both score with must have learnt to write names, or neither does a real amount of work."""


def run(bench):
    base, member, rows = t5_base(bench), bench.scratch / "t5-member", memes(bench)
    taught, texts = rows[: bench.train_rows or TRAIN_ROWS], [row["text"] for row in rows[-SCORE_ROWS:]]
    fresh(ours.train, "lora", base, rows[:MEMBER_ROWS], LABELS, {"epochs": 1, "quantization": "none"}, member)
    lines = []
    for quantization in bench.wanted(dict.fromkeys(["8bit", "none"])):
        settings = settings_for(bench, Lora(quantization=quantization), 1)
        peer = contend(trainer.lora, base, taught, LABELS, settings)
        own = contend(ours.train, "lora", base, taught, LABELS, settings, bench.scratch / f"t5-{quantization}")
        rates = [(len(taught) - settings["batch_size"]) / run.value[1].seconds for run in (peer, own)]
        lines.append(_line("Training, against the `Trainer`", quantization, *rates, peer, own))
        peer, own = (contend(score, base, member, quantization, texts) for score in (_generate, _score))
        for what, seconds in peer.value.items():
            lines.append(_line(what, quantization, len(texts) / seconds, len(texts) / own.value, peer, own))
    print_table(
        f"{base} in {bench.processor.precision}: training on {len(taught)} memes, and scoring {len(texts)}. "
        "`generate` is greedy and gives one list of labels; pctl gives every label's probability.",
        ["T5", "Quantisation", "Peer, rows/s", "pctl, rows/s", "Against the peer", "Peer's peak MB", "pctl's"],
        lines,
    )


def t5_base(bench):
    if not bench.tiny:
        return "google/flan-t5-base"
    folder = bench.scratch / "tiny-t5"
    return str(folder if folder.exists() else fresh(generated.t5, folder, "tiny"))


def _line(what, quantization, theirs, own, *runs):
    speeds = [f"{theirs:.1f}", f"{own:.1f}", f"{own / theirs:.2f}x"]
    return [what, quantization, *speeds, *(f"{run.megabytes:,}" for run in runs)]


def _score(base, member, quantization, texts):
    folder = shutil.copytree(member, member.with_name(f"{member.name}-{quantization}"))
    card = MemberCard.read(member).model_dump()
    card["settings"]["lora"]["quantization"] = quantization
    (folder / CARD).write_text(json.dumps(card))
    return timed(Loaded(folder, base=Pretrained(location=base)).score, texts)[0]


def _generate(base, member, quantization, texts):
    settings, hardware = Lora(quantization=quantization), Hardware.choose("auto")
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    t5 = load_base(Pretrained(location=base), settings, hardware)
    from peft import PeftModel

    model = PeftModel.from_pretrained(t5, member / "lora")
    model = (model.merge_and_unload() if quantization == "none" else model).eval()
    texts = [settings.prompt + settings.preparation.prepare(text) for text in texts]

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
        "Scoring, against `generate`": timed(generate, texts)[0],
        "Scoring, against `generate` on rows sorted by length": timed(generate, sorted(texts, key=len))[0],
    }
