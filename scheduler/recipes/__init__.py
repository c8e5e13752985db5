"""A recipe is a TOML file that says which tasks a training job has, and with which settings."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from pctl.shared.errors import InputError
from pctl.shared.labels.decision_rule import Threshold, Tuning
from pctl.shared.params.augment import Paraphrase, Synonyms
from pctl.shared.params.common import Reads
from pctl.shared.params.encoder import Finetune, Pretrain
from pctl.shared.params.t5 import Lora, PromptTune
from pctl.shared.records.model import Weight
from pctl.shared.spec import Spec

Seeds = Annotated[tuple[Annotated[int, Field(ge=0, lt=2**32)], ...], Field(min_length=1)]


class Extra(Spec):
    text_only: bool = False
    """Use the `--extra` rows for pretraining alone."""


class FirstStage(Spec):
    """A stage on the `--extra` rows alone, once for each encoder. Fine-tuning then continues on `--train`."""

    epochs: int = Field(default=0, ge=0, le=1000)
    """0 switches the stage off, and the extra rows join the training rows."""
    batch_size: int = Field(default=32, ge=1, le=65536)
    blank_share: float = Field(default=0.25, ge=0, le=1)
    """The largest share of its rows that have no label. In PTC most have none, and those teach little."""


class CorpusStage(Spec):
    """Fine-tuning on the corpus that comes with pctl, once for each encoder, if the labels are the 20 techniques."""

    epochs: int = Field(default=0, ge=0, le=1000)
    """0 switches the stage off."""
    batch_size: int = Field(default=32, ge=1, le=65536)
    replay_rows: int = Field(default=0, ge=0, le=1_000_000)
    """How many of its rows the members go on training on, beside `--train`, so that they do not forget it."""
    member_epochs: int | None = Field(default=None, ge=1, le=1000)
    threshold: Threshold | None = None
    """These replace `finetune.epochs` and `threshold` in a job that goes on from this stage to rows of its own."""

    def assignments(self, *, has_own_rows: bool) -> list[str]:
        """What changes in a job that uses the corpus. Without rows of its own, this stage is its members'."""
        after = {"finetune.epochs": self.member_epochs, "threshold": self.threshold}
        values = after if has_own_rows else {"finetune.epochs": self.epochs, "finetune.batch_size": self.batch_size}
        return [f"{key}={value}" for key, value in values.items() if value]


class PseudoLabels(Spec):
    enabled: bool = True
    """Whether `--unlabelled` rows are labelled by a first round, and trained on in a second."""
    evaluation_texts: bool = False
    """Treat the dev texts as unlabelled rows too. That inflates the dev scores, so they are marked."""


class Recipe(Spec):
    bases: dict[str, Seeds] = {}
    zero_shot: bool = False
    """Whether the LLM is a member, after those of the bases."""
    weights: tuple[Weight, ...] = ()
    """One for each member, or none for an even vote."""
    threshold: Threshold = 0.25
    back_off: bool = False
    reads: Reads = "english"
    span_weight: float = Field(default=1.0, ge=0, le=100)
    """Of an encoder's loss on spans, where the rows have any, beside 1 for that on labels."""
    folds: int = 0
    """0 switches cross-validation off."""
    thresholds: Tuning = Tuning()
    synonyms: Synonyms = Synonyms()
    paraphrase: Paraphrase = Paraphrase()
    extra: Extra = Extra()
    pseudo_labels: PseudoLabels = PseudoLabels()
    pretrain: Pretrain = Pretrain()
    first_stage: FirstStage = FirstStage()
    corpus: CorpusStage = CorpusStage()
    finetune: Finetune = Finetune()
    lora: Lora = Lora()
    prompt_tune: PromptTune = PromptTune()

    @property
    def tunes_on_validation(self) -> bool:
        return self.thresholds.tune != "off" and not self.folds

    def with_members(self, bases: Sequence[str], seeds: Sequence[int]) -> Recipe:
        """Once either is given, every base runs under every seed."""
        if not bases and not seeds:
            return self
        seeds = list(dict.fromkeys(seeds or [seed for own in self.bases.values() for seed in own] or [42]))
        return Recipe.checked(self.model_dump() | {"bases": dict.fromkeys(bases or self.bases, seeds)}, "--seeds")


def assigned[S: Spec](settings: S, assignments: Iterable[str], main_stages: Sequence[str]) -> S:
    """Apply `--set KEY=VALUE`. A key without a dot is the recipe's own, or else that of the main stages."""
    values = settings.model_dump()
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} has no value. Write it as --set KEY=VALUE.")
        for *tables, name in _paths(key.strip(), values, main_stages):
            table = values
            for part in tables:
                table = table[part]
            table[name] = _value(text, table.get(name, ""))
        settings.checked(values, f"--set {assignment}")
    return settings.model_validate(values)


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load_recipe(name_or_file: str) -> Recipe:
    path = built_in().get(name_or_file, Path(name_or_file))
    if not path.is_file():
        raise InputError(f"There is no recipe {name_or_file!r}. Give a TOML file, or one of: {', '.join(built_in())}.")
    try:
        return Recipe.checked(tomllib.loads(path.read_text(encoding="utf-8-sig")), f"The recipe {path}")
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"The recipe {path} cannot be read as TOML: {error}.") from None


def _paths(key: str, values: dict[str, Any], main_stages: Sequence[str]) -> list[list[str]]:
    plain = [name for name, value in values.items() if not isinstance(value, dict)]
    known = {name: [[name]] for name in plain}
    for stage in values.keys() - {*plain, "bases"}:
        known |= {f"{stage}.{name}": [[stage, name]] for name in values[stage]}
    for stage in main_stages:
        for name in values[stage]:
            known.setdefault(name, []).append([stage, name])
    if key.startswith("lora.names.") and "lora" in values:
        return [key.split(".", 2)]
    if key not in known:
        guess = "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(key, known, 1))
        raise InputError(f"There is no setting {key!r}.{guess} docs/recipes.md lists them.")
    return known[key]


def _value(text: str, current: Any) -> Any:
    """A TOML value, else the bare text, which validation turns into a number where one is due."""
    if isinstance(current, tuple | list):
        return [part.strip(" '\"") for part in re.split("[,+]", text.strip("[]")) if part.strip()]
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    return text if isinstance(current, str) and not isinstance(value, str | bool) else value
