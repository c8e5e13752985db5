"""Tiny real encoders with real tokenizers, built offline, and a keyword task that they learn in about a second."""

import random
import string

import pyarrow as pa
import pyarrow.parquet as pq
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from pctl.shared.records.schemas import TRAINING

FAMILIES = ("roberta", "bert", "xlm-roberta", "deberta-v2", "distilbert", "modernbert")
"""By transformers' model type, in which DeBERTa-v3 is `deberta-v2`."""

KEYWORDS = {"Loaded Language": "awful", "Smears": "crook", "Doubt": "really"}
FILLERS = ["the", "cat", "dog", "sat", "ran", "on", "a", "mat", "big", "small", "tree", "house", "is", "and", "we"]
WORDS = [*KEYWORDS.values(), *FILLERS]
QUICK = {"epochs": 14, "learning_rate": 5e-3, "batch_size": 16, "precision": "fp32"}
"""Fine-tuning settings with which every family learns `keyword_rows()`."""

_LETTERS = string.ascii_letters + string.digits + string.punctuation


def tiny_encoder(folder, family="roberta", **config):
    """Write a base model with a masked-LM head and room for 64 tokens into `folder`, and return `folder`."""
    family = {"deberta": "deberta-v2", "deberta-v3": "deberta-v2", "xlm-r": "xlm-roberta"}.get(family, family)
    tokenizer = _TOKENIZERS[family]()
    shape = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 66 if "roberta" in family else 64,
        "initializer_range": 0.1,
        "pad_token_id": tokenizer.pad_token_id,
        "hidden_dim" if family == "distilbert" else "intermediate_size": 64,
    }
    settings = transformers.AutoConfig.for_model(family, **shape | _CONFIGS.get(family, {}) | config)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.AutoModelForMaskedLM.from_config(settings)
    # DeBERTa-v3 is published in fp16.
    model.to(torch.float16 if family == "deberta-v2" else torch.float32).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def keyword_rows(count=160, seed=0):
    """Rows of `id`, `text` and `labels`, which have a label exactly when they have its keyword."""
    chance = random.Random(seed)
    rows = []
    for number in range(count):
        labels = [label for label in KEYWORDS if chance.random() < 0.35]
        words = chance.choices(FILLERS, k=chance.randint(2, 6)) + [KEYWORDS[label] for label in labels]
        chance.shuffle(words)
        rows.append({"id": str(number), "text": " ".join(["so", *words]), "labels": labels})
    return rows


def training_file(path, rows):
    pq.write_table(pa.Table.from_pylist([{"unknown": []} | row for row in rows], schema=TRAINING), path)
    return path


def _byte_pairs():
    words = [f"Ġ{word}" for word in WORDS]
    merges = list(dict.fromkeys((word[:end], word[end]) for word in words for end in range(1, len(word))))
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *sorted(ByteLevel.alphabet()), *map("".join, merges), "<mask>"]
    return transformers.RobertaTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}, merges=merges)


def _word_pieces():
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *_LETTERS, *(f"##{letter}" for letter in _LETTERS)]
    return transformers.BertTokenizer(vocab={piece: number for number, piece in enumerate(dict.fromkeys(pieces))})


def _unigrams(*specials):
    words = [(f"▁{word}", -3.0) for word in WORDS]
    return [*((special, 0.0) for special in specials), *words, *((letter, -6.0) for letter in f"▁{_LETTERS}")]


_TOKENIZERS = {
    "roberta": _byte_pairs,
    "bert": _word_pieces,
    "xlm-roberta": lambda: transformers.XLMRobertaTokenizer(vocab=_unigrams("<s>", "<pad>", "</s>", "<unk>", "<mask>")),
    "deberta-v2": lambda: transformers.DebertaV2Tokenizer(
        vocab=_unigrams("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]")
    ),
    "distilbert": _word_pieces,
    "modernbert": _word_pieces,
}
_CONFIGS = {
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
        "position_biased_input": False,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "pooler_hidden_size": 32,
        "legacy": False,
    },
    "modernbert": {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3},
}


def quick_options(settings=QUICK, corpus=("--set", "corpus.epochs=0")):
    """The built-in corpus is left out, as it has nothing to do with the keywords."""
    return [*corpus, *(part for name, value in settings.items() for part in ("--set", f"{name}={value}"))]
