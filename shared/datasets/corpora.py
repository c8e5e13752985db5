"""What another corpus's label names mean in ours."""

import tomllib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.spec import Spec

Meant = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Corpus(Spec):
    labels: dict[str, Meant] = Field(min_length=1)
    """Each of the corpus's names with our labels for it: one, several for a merged class, or none to ignore it."""

    @cached_property
    def annotated(self) -> set[str]:
        return {label for meant in self.labels.values() for label in meant}

    def translate(self, names: Iterable[str], labels: LabelSet) -> tuple[list[str], set[str]]:
        """A row's labels in its order, and the unknown ones: never annotated, or in a merged class that the row has."""
        classes = [self.labels[name] for name in names]
        given = list(dict.fromkeys(meant[0] for meant in classes if len(meant) == 1))
        return given, (labels.labels.keys() - self.annotated).union(*classes).difference(given)


def mapped_corpus(mapping: dict[str, Any], path: Path, labels: LabelSet) -> Corpus:
    """`mapping` is what the file at `path` holds. A group on our side is a merged class of the labels under it."""
    written = Corpus.checked(mapping, str(path))

    def under(spelling: str) -> list[str]:
        if (node := labels.find(spelling)) is None:
            raise InputError(f"{path} maps to {spelling!r}, which is not in the label set. Correct it, or map to [].")
        return [label for label in labels.names if node in labels.with_ancestors([label])]

    return Corpus(
        labels={
            name: tuple(dict.fromkeys(label for spelling in meant for label in under(spelling)))
            for name, meant in written.labels.items()
        }
    )


def ptc_corpus() -> Corpus:
    return Corpus.model_validate(tomllib.loads(Path(__file__).with_name("ptc.toml").read_text(encoding="utf-8")))
