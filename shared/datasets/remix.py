"""Cheap new texts in the manner of given ones. They need no labels, since a vote will score them."""

import random
from collections.abc import Sequence


def remixes(texts: Sequence[str], copies: int, seed: int) -> list[str]:
    """Up to `copies` for each text: a stretch of it, often joined to a stretch of another, with a few words lost."""
    chance, worded = random.Random(seed), [words for text in texts if (words := text.split())]

    def stretch(words: list[str], least: float) -> list[str]:
        length = max(1, round(len(words) * chance.uniform(least, 1)))
        start = chance.randint(0, len(words) - length)
        return [word for word in words[start : start + length] if chance.random() > 0.08]

    made = []
    for words in worded * copies:
        spliced = chance.random() < 0.5
        parts = [stretch(words, 0.2), stretch(chance.choice(worded), 0.2)] if spliced else [stretch(words, 0.5)]
        made.append(" ".join(word for part in chance.sample(parts, len(parts)) for word in part))
    given = {" ".join(words) for words in worded}
    return [text for text in dict.fromkeys(made) if text and text not in given]
