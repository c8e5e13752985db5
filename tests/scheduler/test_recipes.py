import pytest

from pctl.scheduler.recipes import Recipe, assigned, built_in, load_recipe
from pctl.shared.errors import InputError


@pytest.mark.parametrize("name", built_in())
def test_every_built_in_recipe_has_members(name):
    recipe = load_recipe(name)
    assert recipe.bases or recipe.zero_shot


def test_a_recipe_that_says_nothing_has_the_papers_fine_tuning_with_four_changes():
    ours, papers = (recipe.finetune.model_dump() for recipe in (Recipe(), load_recipe("paper-ensemble")))
    changes = {name: value for name, value in ours.items() if papers[name] != value}
    assert changes == {"lowercase": True, "collapse_whitespace": True, "prior_bias": True, "warmup": 0.1}


def test_once_bases_or_seeds_are_given_every_base_runs_under_every_seed():
    recipe = load_recipe("paper-ensemble")
    assert [len(seeds) for seeds in recipe.with_members([], []).bases.values()] == [4, 1]
    assert list(recipe.with_members([], [1, 2, 1]).bases.values()) == [(1, 2), (1, 2)]
    assert recipe.with_members(["small"], []).bases == {"small": (42, 3407, 114514, 4096)}


def test_a_plain_key_reaches_the_main_stages_and_a_dotted_one_any_stage():
    assignments = ["epochs=2", "learning_rate=1e-4", "pretrain.epochs=3", "threshold=.4", "weights=2,1", "rank=4"]
    recipe = assigned(
        Recipe(), [*assignments, "lora.names.Smears=mud", "prompt=12", "lowercase=False"], ["finetune", "lora"]
    )
    assert (recipe.finetune.epochs, recipe.lora.epochs, recipe.pretrain.epochs, recipe.prompt_tune.epochs) == (
        2,
        2,
        3,
        1,
    )
    assert (recipe.finetune.learning_rate, recipe.threshold, recipe.weights) == (1e-4, 0.4, (2, 1))
    assert (recipe.lora.rank, recipe.lora.names, recipe.lora.prompt, recipe.lora.lowercase) == (
        4,
        {"Smears": "mud"},
        "12",
        False,
    )


def test_a_prompt_keeps_its_spaces():
    assert assigned(Recipe(), ["prompt=Label this: "], ["lora"]).lora.prompt == "Label this: "


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("epoch=1", "no setting 'epoch'. Did you mean 'epochs'"),
        ("rank=4", "no setting 'rank'"),
        ("pretrain.speed=1", "no setting 'pretrain.speed'"),
        ("epochs", "has no value"),
        ("epochs=0", "finetune.epochs: .* greater than or equal to 1"),
        ("learning_rate=nan", "finetune.learning_rate"),
        ("threshold=2", "threshold"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        assigned(Recipe(), [assignment], ["finetune"])


@pytest.mark.parametrize(
    ("text", "message"), [("[finetune]\nepoch = 1", "'finetune.epoch'"), ("= 1", "cannot be read as TOML")]
)
def test_a_bad_recipe_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=rf"mine\.toml.*{message}"):
        load_recipe(str(tmp_path / "mine.toml"))
