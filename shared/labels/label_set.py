"""A label set and its hierarchy, which is a graph: a label may have several parents."""

import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from pctl.shared.spec import Spec


class Label(Spec):
    parents: tuple[str, ...] = ()
    meaning: str = ""


class LabelSet(Spec):
    labels: dict[str, Label] = Field(min_length=1)
    """What a member predicts, in the order of its outputs."""
    groups: dict[str, tuple[str, ...]] = {}
    """The inner nodes, each with its parents."""

    @model_validator(mode="after")
    def _is_a_hierarchy(self) -> Self:
        if len(self._spellings) < len(self.labels) + len(self.groups):
            raise ValueError("two names differ only in letter case or spacing")
        for name, parents in self._parents.items():
            if unknown := set(parents) - set(self.groups):
                raise ValueError(f"{name!r} has the parent {min(unknown)!r}, which is not under [groups]")
        try:
            TopologicalSorter(self._parents).prepare()
        except CycleError as error:
            raise ValueError(f"{error.args[1][0]!r} is its own ancestor") from None
        return self

    @property
    def names(self) -> list[str]:
        return list(self.labels)

    def find(self, spelling: str) -> str | None:
        """The label or group that `spelling` means, whatever its letter case, spacing or Unicode form."""
        return self._spellings.get(fold(spelling))

    def with_ancestors(self, names: Iterable[str]) -> set[str]:
        return {node for name in names for node in (name, *self.with_ancestors(self._parents[name]))}

    @cached_property
    def _parents(self) -> dict[str, tuple[str, ...]]:
        return {name: label.parents for name, label in self.labels.items()} | self.groups

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {fold(name): name for name in self._parents}


def fold(text: str) -> str:
    """The form in which two spellings of one name, or of one text, are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def persuasion_labels() -> LabelSet:
    path = Path(__file__).with_name("persuasion.toml")
    return LabelSet.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))
