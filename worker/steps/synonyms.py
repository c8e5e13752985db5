"""New training rows in which a few words have given way to their synonyms in WordNet."""

import random
import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import pyarrow.parquet as pq

from pctl.shared.datasets.rare_labels import rare_rows
from pctl.shared.errors import MachineError
from pctl.shared.params.augment import Synonyms, SynonymsParams
from pctl.shared.params.common import Report
from pctl.shared.wordnet import find_wordnet
from pctl.worker.augment.new_rows import Row, row_seed, write_new_rows
from pctl.worker.augment.thesaurus import Thesaurus, open_thesaurus
from pctl.worker.work import Work

# A link, a handle, a hashtag, "don't" and "covid-19" are each one token, which has no synonym.
_TOKEN = re.compile(r"[#@]?\w+(?:(?:://|[-'\u2019*./@?=&])\w+)*")
_DRAWS_PER_COPY = 8


def run(work: Work[SynonymsParams]) -> Report:
    settings = work.params.settings
    thesaurus = open_thesaurus(find_wordnet(MachineError))
    rows = rare_rows(pq.read_table(work.inputs["rows"]), settings.rare_share).to_pylist()
    made, unchanged = [], 0
    for done, row in enumerate(rows, 1):
        texts = _copies(row, settings, thesaurus)
        made += [(row, text) for text in texts]
        unchanged += not texts
        work.progress(done, len(rows))
    return Report(counts={"synonym_rows": write_new_rows(work.out, "synonyms", made), "without_synonyms": unchanged})


def _copies(row: Row, settings: Synonyms, thesaurus: Thesaurus) -> list[str]:
    """Texts that differ from the row's and from each other: fewer than asked for if it has few synonyms."""
    choices = _choices(row["text"], thesaurus)
    most = min(len(choices), max(1, round(settings.word_share * len(row["text"].split()))))
    draw = random.Random(row_seed(settings.seed, row))
    texts: dict[str, None] = {}
    for attempt in range(_DRAWS_PER_COPY * settings.copies if choices else 0):
        # After a repeat, fewer words are tried too: replacing all that can be replaced may give only one text.
        words = draw.sample(list(choices), most if attempt == len(texts) else draw.randint(1, most))
        texts[_replace(row["text"], {word: draw.choice(choices[word]) for word in words})] = None
        if len(texts) == settings.copies:
            break
    return list(texts)


def _choices(text: str, thesaurus: Thesaurus) -> dict[str, list[str]]:
    """For each word, the synonyms that fit wherever it stands. It is replaced everywhere, so a repetition stays one."""
    tokens = list(_TOKEN.finditer(text))
    words = [token[0].lower() for token in tokens]
    choices: dict[str, list[str]] = {}
    for place, word in enumerate(words):
        fitting = choices.get(word, thesaurus.synonyms(word) if _is_free(word) else [])
        if fitting and (_is_name(tokens, place) or _is_in_phrase(words, place, thesaurus)):
            fitting = []
        before = words[place - 1] if place else ""
        choices[word] = [other for other in fitting if _is_free(other) and _may_follow(before, other)]
    return {word: others for word, others in choices.items() if others}


def _is_free(word: str) -> bool:
    return len(word) > 2 and word not in _word_lists()["all"]


def _is_name(tokens: list[re.Match[str]], place: int) -> bool:
    token = tokens[place]
    if place and tokens[place - 1][0].lower() in _word_lists()["titles"]:
        return True
    if token[0].islower() or token[0].isupper():
        return False
    gap = token.string[tokens[place - 1].end() : token.start()] if place else "\n"
    starts_sentence = any(mark in gap for mark in "\n.!?")
    next_has_capital = place + 1 < len(tokens) and tokens[place + 1][0].istitle()
    return not (token[0].istitle() and starts_sentence) or next_has_capital


def _is_in_phrase(words: list[str], place: int, thesaurus: Thesaurus) -> bool:
    spans = [(start, start + length) for length in (2, 3) for start in range(place - length + 1, place + 1)]
    return any(thesaurus.is_phrase(words[start:end]) for start, end in spans if start >= 0 and end <= len(words))


def _may_follow(before: str, word: str) -> bool:
    """Whether "a" or "an" stays right. The spelling does not tell for words such as "honest" and "useful"."""
    if before not in ("a", "an"):
        return True
    return not word.startswith(("ho", "hei", "u", "eu")) and (word[0] in "aeio") == (before == "an")


def _replace(text: str, replacements: Mapping[str, str]) -> str:
    def in_same_case(token: re.Match[str]) -> str:
        word = token[0]
        if (other := replacements.get(word.lower())) is None:
            return word
        return other.upper() if word.isupper() else other.capitalize() if word.istitle() else other

    return _TOKEN.sub(in_same_case, text)


@cache
def _word_lists() -> dict[str, set[str]]:
    tables = tomllib.loads((files("pctl.worker.augment") / "kept_words.toml").read_text(encoding="utf-8"))
    lists = {name: set(words.split()) for name, words in tables.items()}
    return {**lists, "all": set().union(*lists.values())}
