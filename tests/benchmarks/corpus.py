"""Real texts: the memes, and PTC's news sentences."""

import json
import random

from tokenizers import Tokenizer

from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.language import not_english
from pctl.shared.plain_text import clean_text
from pctl.shared.records.member import MemberCard
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.labelled import read_training

LABELS = persuasion_labels().names
LONG = 200
"""Tokens."""


def memes(bench, file="training_set_task1.txt"):
    rows = read_training(bench.data / "semeval2021" / file, persuasion_labels(), Columns())
    return rows.select(["id", "text", "labels"]).to_pylist()


def sentences(bench):
    """One half of PTC, shuffled."""
    lines = (bench.data / "ptc" / "sentences.jsonl").read_bytes().splitlines()
    texts = sorted({json.loads(line)["text"] for line in lines})
    random.Random(0).shuffle(texts)
    return texts[bench.final :: 2]


def short_texts(bench, members, count):
    """Memes, and then sentences."""
    texts = [meme["text"] for meme in (*memes(bench, "dev_set_task1.txt"), *memes(bench))]
    return _even_handed([*texts, *sentences(bench)], members, count)


def long_texts(bench, members, count):
    """Sentences joined, and cut to about LONG tokens."""
    tokenizer, parts = _tokenizer(members[0]), sentences(bench)
    joined = [" ".join(parts[start : start + 12]) for start in range(0, len(parts), 12)]
    ends = [encoding.offsets[:LONG][-1][1] for encoding in tokenizer.encode_batch(joined, add_special_tokens=False)]
    return _even_handed([text[:end] for text, end in zip(joined, ends, strict=True)], members, count)


def token_counts(member, texts):
    return list(map(len, _tokenizer(member).encode_batch(texts)))


def _even_handed(texts, members, count):
    """Prepared, distinct, English and within one window, so that every contender does the same work."""
    texts = [clean_text(text) for text in texts[: 2 * count]]
    for member in members:
        texts = list(map(MemberCard.read(member).preparation.prepare, texts))
    texts = list(dict.fromkeys(filter(None, texts)))
    for member in members:
        room = MemberCard.read(member).max_tokens
        texts = [text for text, length in zip(texts, token_counts(member, texts), strict=True) if length <= room]
    return [text for text, foreign in zip(texts, not_english(texts), strict=True) if not foreign][:count]


def _tokenizer(member):
    return Tokenizer.from_file(str(member / "tokenizer.json"))
