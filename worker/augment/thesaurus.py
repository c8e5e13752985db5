"""Synonyms that are safe without knowing the sentence: both words must usually mean the same thing.

WordNet counts how often each sense of a word was met in a tagged corpus. Taking any synonym of any sense instead turns
"trump" into "cornet" and "state" into "commonwealth".
"""

import io
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import lemminflect
import nltk
from nltk.corpus.reader.wordnet import WordNetCorpusReader

_USUAL = 0.45
"""The share of a word's uses that one sense must have, for the word to be replaced."""
_FAMILIAR = 0.3
"""The share of a synonym's uses that must have that sense."""
_COMMON = 5
"""A word that was met less often than this, and that someone famous is called, is taken for a name."""
_PARTS_OF_SPEECH = {"NOUN": "n", "VERB": "v", "ADJ": "a", "ADV": "r"}
_TOPICS = 45
_QUANTITY = "23"


class _Reader(WordNetCorpusReader):  # type: ignore[misc]
    """NLTK's reader, on WordNet as Debian ships it: without the topics' names or a map to other versions."""

    def open(self, file: str) -> Any:
        if file == "lexnames":
            return io.StringIO("".join(f"{topic} {topic} 0\n" for topic in range(_TOPICS)))
        return super().open(file)

    def map_wn(self, version: str = "wordnet") -> None:
        return None


class Thesaurus:
    """Words are given and returned in lower case."""

    def __init__(self, folder: Path) -> None:
        # NLTK reads only from the folders on this list.
        nltk.data.path.append(str(folder))
        with warnings.catch_warnings(action="ignore"):  # That there are no other languages.
            self._wordnet = _Reader(str(folder), None)
        lines = (folder / "cntlist.rev").read_text(encoding="utf-8").splitlines()
        self._counts = {key.replace("(a)", "").replace("(p)", ""): int(n) for key, _, n in map(str.split, lines)}
        self._synonyms: dict[str, list[str]] = {}

    def synonyms(self, word: str) -> list[str]:
        """Each is inflected as `word` is."""
        if word not in self._synonyms:
            self._synonyms[word] = sorted(self._find(word) - {word})
        return self._synonyms[word]

    def is_phrase(self, words: list[str]) -> bool:
        """Whether the words mean something of their own together, as "white house" and "gave up" do."""
        firsts = {words[0], *(base for _, base in _bases(words[0]))}
        return any(self._wordnet.synsets("_".join([first, *words[1:]])) for first in firsts)

    def _find(self, word: str) -> set[str]:
        uses = self._uses(word)
        if not uses:
            return set()
        part, sense, count = max(uses, key=lambda use: use[2])
        # The 1 keeps a single sighting from passing for the usual sense.
        is_usual = len(uses) == 1 or count >= _USUAL * (1 + sum(use[2] for use in uses))
        may_be_a_name = count < _COMMON and any(use[1].synset().instance_hypernyms() for use in uses)
        if not is_usual or may_be_a_name or _is_name_or_number(sense):
            return set()
        others = [other.name() for other in sense.synset().lemmas() if self._can_replace(other, sense)]
        return {form for other in others if (form := _inflected_like(word, sense.name(), other, part))}

    def _uses(self, word: str) -> list[tuple[str, Any, int]]:
        """Each sense that the word can have, with its part of speech and how often it was met."""
        return [
            (part, sense, self._count(sense))
            for part, base in _bases(word)
            for sense in self._wordnet.lemmas(base, _PARTS_OF_SPEECH[part])
        ]

    def _can_replace(self, other: Any, sense: Any) -> bool:
        name = other.name()
        # A word such as "earnings" or "following" would read as a form of another.
        is_plain = name.isalpha() and name.islower() and {base for _, base in _bases(name)} == {name}
        if not is_plain or not set(sense.frame_ids()) <= set(other.frame_ids()):
            return False
        return self._count(other) >= _FAMILIAR * (1 + sum(use[2] for use in self._uses(name)))

    def _count(self, sense: Any) -> int:
        return self._counts.get(sense.key(), 0)


@cache
def open_thesaurus(folder: Path) -> Thesaurus:
    """Loading takes seconds, so a worker does it once."""
    return Thesaurus(folder)


def _bases(word: str) -> list[tuple[str, str]]:
    found = lemminflect.getAllLemmas(word)
    return [(part, base) for part in _PARTS_OF_SPEECH for base in found.get(part, ())]


def _is_name_or_number(sense: Any) -> bool:
    synset = sense.synset()
    return (
        not sense.name().islower() or synset.lexname() == _QUANTITY or any(n[0].isdigit() for n in synset.lemma_names())
    )


def _inflected_like(word: str, base: str, other: str, part: str) -> str | None:
    """None where it depends on the sentence: "displayed" may stand for "showed" or for "shown"."""
    if word == base and part != "VERB":
        return other
    tags = [tag for tag, forms in _forms(base, part).items() if word in forms]
    forms = {_forms(other, part).get(tag, (None,))[0] for tag in tags}
    # A noun with no plural of its own cannot stand for a plural.
    return forms.pop() if len(forms) == 1 and not (part == "NOUN" and other in forms) else None


def _forms(base: str, part: str) -> dict[str, tuple[str, ...]]:
    forms: dict[str, tuple[str, ...]] = lemminflect.getAllInflections(base, part)
    # The tables leave out a past participle that equals the past tense.
    return {"VBN": forms["VBD"], **forms} if "VBD" in forms else forms
