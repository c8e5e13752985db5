"""The transformers Trainer, with dynamic padding and fused AdamW, and pctl's settings and precision.

Each function gives the seconds from loading to saving, and the training loop's lap.
"""

import tempfile
import time

import torch
import transformers

from tests.benchmarks.clock import Lap


def finetune(base, rows, labels, settings, frozen_layers=0):
    began, tokenizer = time.perf_counter(), transformers.AutoTokenizer.from_pretrained(base)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        base,
        num_labels=len(labels),
        problem_type="multi_label_classification",
        dtype="float32",
        **{"num_hidden_layers": settings["layers"]} if settings["layers"] else {},
    )
    if frozen_layers:
        for part in (model.base_model.embeddings, *model.base_model.encoder.layer[:frozen_layers]):
            part.requires_grad_(False)
    examples = [
        dict(tokenizer(row["text"], truncation=True, max_length=settings["max_tokens"]))
        | {"labels": [float(label in row["labels"]) for label in labels]}
        for row in rows
    ]
    return _fit(began, model, examples, transformers.DataCollatorWithPadding(tokenizer), settings)


def pretrain(base, rows, settings):
    began, tokenizer = time.perf_counter(), transformers.AutoTokenizer.from_pretrained(base)
    model = transformers.AutoModelForMaskedLM.from_pretrained(base, dtype="float32")
    examples = [tokenizer(row["text"], truncation=True, max_length=settings["max_tokens"]) for row in rows]
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=settings["mask_share"])
    return _fit(began, model, examples, collator, settings)


def lora(base, rows, labels, settings, *, as_in_paper=False):
    """The paper's script has bitsandbytes' defaults and peft's preparation: fp32 layers, and checkpointing.

    Otherwise the base is loaded as pctl loads it, which is faster.
    """
    from pctl.shared.params.t5 import NONE, Lora
    from pctl.worker.models.hardware import Hardware
    from pctl.worker.models.t5.base import import_bitsandbytes, load_base
    from pctl.worker.work import Pretrained

    import_bitsandbytes()
    from peft import prepare_model_for_kbit_training

    from pctl.worker.models.t5.adapters import new_lora

    began, tokenizer = time.perf_counter(), transformers.AutoTokenizer.from_pretrained(base)
    lora, hardware = Lora(**settings), Hardware.choose("auto")
    if as_in_paper:
        options = {"quantization_config": transformers.BitsAndBytesConfig(load_in_8bit=True)}
        t5 = transformers.AutoModelForSeq2SeqLM.from_pretrained(base, device_map={"": hardware.device}, **options)
        t5 = prepare_model_for_kbit_training(t5)
    else:
        t5 = load_base(Pretrained(location=str(base)), lora, hardware)
    names = dict(zip(labels, lora.names_for(labels), strict=True))
    examples = [
        tokenizer(
            lora.prompt + lora.preparation.prepare(row["text"]),
            text_target=", ".join(names[label] for label in row["labels"]) or NONE,
            truncation=True,
            max_length=lora.max_tokens,
        )
        for row in rows
    ]
    return _fit(began, new_lora(t5, lora), examples, transformers.DataCollatorForSeq2Seq(tokenizer), settings)


def _fit(began, model, examples, collator, settings):
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            output_dir=folder,
            num_train_epochs=settings["epochs"],
            per_device_train_batch_size=settings["batch_size"],
            learning_rate=settings["learning_rate"],
            weight_decay=settings["weight_decay"],
            warmup_steps=settings["warmup"],
            lr_scheduler_type=settings["schedule"],
            max_grad_norm=settings["max_grad_norm"],
            optim="adamw_torch_fused",
            bf16=settings["precision"] == "bf16",
            use_cpu=not torch.cuda.is_available(),
            logging_nan_inf_filter=False,  # It makes each step wait for a GPU.
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        clock = _Clock()
        trainer = transformers.Trainer(model, arguments, collator, examples, callbacks=[clock])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        model.save_pretrained(folder)
        return time.perf_counter() - began, Lap(began, clock.looks[0], clock.looks[-1])


class _Clock(transformers.TrainerCallback):
    def __init__(self):
        self.looks = []

    def on_step_end(self, args, state, control, **_):
        if state.global_step in (1, state.max_steps):
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            self.looks.append(time.perf_counter())
