"""What would make a training job fail late, or quietly ignore something that the user gave."""

from collections.abc import Mapping, Sequence

from pctl.scheduler.plans.bases import Base
from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.plans.members import kind_for
from pctl.scheduler.plans.training_data import Data
from pctl.scheduler.recipes import Recipe
from pctl.shared.datasets.held_out import with_folds, without
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.language import not_english

MOST_FOLDS = 20
_LANGUAGE_SAMPLE = 2000


def check_members(graph: Graph, recipe: Recipe, bases: Sequence[Base], labels: LabelSet) -> None:
    count = sum(len(set(seeds)) for seeds in recipe.bases.values()) + recipe.zero_shot
    if not count:
        raise InputError("The recipe has no members. List some under [bases], or give --base.")
    if recipe.weights and len(recipe.weights) != count:
        raise InputError(f"There are {len(recipe.weights)} weights for {count} members. Give one for each.")
    for base in bases:
        kind_for(base).check(graph, base, recipe, labels)


def check_data(recipe: Recipe, bases: Sequence[Base], data: Data) -> None:
    stages = {stage for base in bases for stage in kind_for(base).stages}
    pretrains = bool(recipe.pretrain.epochs) and "pretrain" in stages
    sample = data.train["text"].to_pylist()[:: 1 + data.train.num_rows // _LANGUAGE_SAMPLE]
    problems = {
        "--train is missing. Give a file of labelled texts. Only encoders with the 20 techniques and corpus.epochs "
        "can do without.": not data.train
        and any(not data.corpus or "corpus" not in kind_for(base).stages for base in bases),
        "Without --train, --extra needs a first stage. Give the file as --train, or add --set first_stage.epochs=1.": (
            bases and data.extra and not (data.train or recipe.first_stage.epochs or recipe.extra.text_only)
        ),
        "Synonyms, paraphrases and pretraining need texts of your own. Give --train, or switch them off.": (
            not data.train
            and (
                recipe.synonyms.copies
                or recipe.paraphrase.copies
                or (pretrains and not (data.extra or data.unlabelled))
            )
        ),
        "No stage would use --validation: no base is a T5, and no thresholds are tuned on it. "
        "Give that file as --train or --dev.": (
            data.validation and "prompt_tune" not in stages and not recipe.tunes_on_validation
        ),
        "Every --train row is in --validation too, so none is left to learn from. Give other validation rows.": (
            data.train and recipe.tunes_on_validation and not without(data.train, data.validation)
        ),
        "No stage would use --unlabelled. Switch on pseudo_labels.enabled or pretrain.epochs.": (
            data.unlabelled and not (recipe.pseudo_labels.enabled or pretrains)
        ),
        "No stage would use --extra, as extra.text_only is set. Switch on pretrain.epochs.": (
            data.extra and recipe.extra.text_only and not pretrains
        ),
        "first_stage learns the labels of --extra, and extra.text_only forbids that. Add --set first_stage.epochs=0.": (
            data.extra and recipe.extra.text_only and recipe.first_stage.epochs
        ),
        "pseudo_labels.evaluation_texts needs --dev, and pseudo_labels.enabled.": (
            recipe.pseudo_labels.evaluation_texts and not (data.dev and recipe.pseudo_labels.enabled)
        ),
        "Most --train rows are not English, and this recipe's model would not score such rows. "
        "Add --set reads=anything, with a --base that knows their language.": (
            recipe.reads == "english" and 2 * sum(not_english(sample)) > len(sample)
        ),
    }
    _refuse(problems)


def check_evaluation(recipe: Recipe, data: Data, *, publishes: bool) -> None:
    folds = recipe.folds
    if folds and not 2 <= folds <= MOST_FOLDS:
        raise InputError(f"Cross-validation takes 2 to {MOST_FOLDS} folds, not {folds}. Five are usual.")
    filled = len(with_folds(data.train, folds)["fold"].unique()) if folds else 0
    problems = {
        f"{folds} folds need at least {folds} different texts, and --train has {filled}, not counting augmented "
        "rows. Give more rows, or fewer folds.": filled < folds,
        "thresholds.tune needs rows to tune on, and dev rows never are. Add --folds 5 or --validation FILE, "
        "or --set thresholds.tune=off.": recipe.tunes_on_validation and not data.validation,
        "--no-model leaves nothing to do without cross-validation. Add --folds 5.": not publishes and not folds,
        "--no-model leaves no model to score --dev with. Leave out one of the two.": not publishes and data.dev,
    }
    _refuse(problems)


def _refuse(problems: Mapping[str, object]) -> None:
    for problem, applies in problems.items():
        if applies:
            raise InputError(problem)
