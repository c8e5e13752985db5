"""A tiny real T5 base with a real tokenizer, built offline, and its two stages called directly."""

import string

import torch
import transformers

from pctl.worker.steps import lora, prompt_tune
from pctl.worker.work import Pretrained
from tests.steps import run_step
from tests.tiny import KEYWORDS, WORDS

QUICK_LORA = {"epochs": 8, "learning_rate": 1e-2, "batch_size": 16, "precision": "fp32", "modules": ["q", "v", "o"]}
"""Settings with which `tiny_t5` learns `tests.tiny.keyword_rows()`."""

_PIECES = ["which", "persuasion", "techniques", "are", "in", "this", "text", "none", "so"]
_PIECES += ["loaded", "language", "doubt", "smear", "appeal", "to"]


def tiny_t5(folder, **config):
    """Write a base that is built like FLAN-T5 into `folder`, and return `folder`."""
    vocab = [(special, 0.0) for special in ("<pad>", "</s>", "<unk>")]
    vocab += [(f"▁{word}", -3.0) for word in (*WORDS, *_PIECES)]
    vocab += [(letter, -6.0) for letter in f"▁{string.ascii_letters}{string.digits}{string.punctuation}"]
    vocab += [("<extra_id_1>", 0.0), ("<extra_id_0>", 0.0)]
    tokenizer = transformers.T5Tokenizer(vocab=vocab, extra_ids=2)
    # bitsandbytes' 4-bit kernels want widths that are multiples of 64.
    shape = {"d_model": 64, "d_ff": 128, "d_kv": 16, "num_heads": 4, "num_layers": 2, "vocab_size": len(tokenizer)}
    flan = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "decoder_start_token_id": 0}
    settings = transformers.T5Config(**shape | flan | {"dropout_rate": 0.02} | config)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.T5ForConditionalGeneration(settings)
        if not settings.scale_decoder_outputs:
            model.lm_head.weight = torch.nn.Parameter(0.3 * torch.randn_like(model.shared.weight))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def run_lora(out, base, rows, labels=tuple(KEYWORDS), seed=1, work=None, **settings):
    """Fill the new folder `out`, and return the step's report."""
    params = {"settings": QUICK_LORA | settings, "seed": seed, "labels": list(labels)}
    return _run(lora, out, base, params, {"rows": rows}, **work or {})


def run_prompt_tune(out, base, rows, adapter, **settings):
    params = {"settings": {"precision": "fp32"} | settings, "seed": 1}
    return _run(prompt_tune, out, base, params, {"rows": rows, "lora": adapter})


def _run(step, out, base, params, inputs, **more):
    out.mkdir()
    return run_step(step, params, inputs=inputs, out=out, base=Pretrained(location=str(base)), **more)
