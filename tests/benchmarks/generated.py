"""Models with random weights at real sizes, and rows as long as memes. They need no network and no corpus."""

import re
import string
from pathlib import Path

import numpy as np

from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.params.t5 import Lora
from pctl.shared.records.member import MemberCard

LABELS = persuasion_labels().names

_SHAPE = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
_ENCODER_SIZES = {"tiny": (256, 2, 4, 64), "base": (768, 12, 12, 3072), "large": (1024, 24, 16, 4096)}
_FAMILIES = {
    "roberta": {"vocab_size": 50265, "max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "deberta-v2": {
        "vocab_size": 128100,
        "relative_attention": True,
        "position_buckets": 256,
        "pos_att_type": ["p2c", "c2p"],
        "position_biased_input": False,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
    },
}
_T5_SIZES = {
    "tiny": {"d_model": 64, "d_ff": 128, "d_kv": 16, "num_heads": 4, "num_layers": 2},
    "xl": {"d_model": 2048, "d_ff": 5120, "d_kv": 64, "num_heads": 32, "num_layers": 24, "vocab_size": 32128},
}


def rows(count, seed=0):
    """Of 33 tokens on average and 72 at the 95th percentile, with two labels on average."""
    random, words = np.random.default_rng(seed), np.array(_words(), object)
    lengths = (random.lognormal(3.33, 0.575, count).round().astype(int) - 2).clip(2, 200)
    texts = map(" ".join, np.split(random.choice(words, lengths.sum()), lengths.cumsum()[:-1]))
    given = random.random((count, len(LABELS))) < 2 / len(LABELS)
    return [
        {"id": str(number), "text": text, "labels": [LABELS[at] for at in np.flatnonzero(marks)]}
        for number, (text, marks) in enumerate(zip(texts, given, strict=True))
    ]


def encoder(folder, family, size, tokenizer=None):
    """A classifier that serves as a base and as a member. `tokenizer` names a model whose tokenizer it borrows."""
    import torch
    import transformers

    from tests.tiny import _byte_pairs

    if tokenizer:
        tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer)
    else:
        words = [*_words(), *(f" {word}" for word in _words())]
        tokenizer = _byte_pairs().train_new_from_iterator([words], 30_000, show_progress=False)
    shape = _FAMILIES[family] | dict(zip(_SHAPE, _ENCODER_SIZES[size], strict=True))
    shape |= {"vocab_size": len(tokenizer)} if size == "tiny" else {}
    config = transformers.AutoConfig.for_model(
        family,
        **shape,
        pad_token_id=tokenizer.pad_token_id,
        id2label=dict(enumerate(LABELS)),
        problem_type="multi_label_classification",
    )
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    MemberCard(kind="encoder", labels=LABELS).write(folder)
    return folder


def t5(folder, size):
    import torch
    import transformers

    words = sorted({*_words(), *" ".join([Lora().prompt, *Lora().names_for(LABELS)]).split()})
    vocab = [(special, 0.0) for special in ("<pad>", "</s>", "<unk>")] + [(f"▁{word}", -3.0) for word in words]
    vocab += [(letter, -6.0) for letter in f"▁{string.ascii_letters}{string.digits}{string.punctuation}"]
    tokenizer = transformers.T5Tokenizer(vocab=vocab, extra_ids=0)
    flan = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "decoder_start_token_id": 0}
    config = transformers.T5Config(**{"vocab_size": len(tokenizer)} | _T5_SIZES[size] | flan)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = transformers.AutoModelForSeq2SeqLM.from_config(config, dtype=torch.bfloat16)
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) * config.d_model**-0.5)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _words():
    """Those of our own manual, with their repeats: English enough to pass the language check."""
    pages = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    return [word for page in pages for word in re.findall(r"\b[a-z]{2,}\b", page.read_text(encoding="utf-8").lower())]
