"""An exported model, in plain transformers and back in pctl."""

import re

import pytest
import transformers

import pctl
from pctl.scheduler.registry import models
from pctl.scheduler.registry.exchange import export_model, import_model
from pctl.shared.store import open_store
from pctl.worker.steps import finetune
from tests.tiny import tiny_encoder
from tests.worker.models.encoder.test_steps import fit

TEXTS = ["so  AWFUL\n\nthe\tCat ", "REALLY a\\nCrook", "e\u0301 \u039f\u0394\u039f\u03a3\xa0dog", "A\\NB"]


@pytest.fixture(scope="module", params=["roberta", "bert", "deberta-v2"])
def exported(request, tmp_path_factory):
    """A store, whose model `m` has a member of each pooling, and the folder that it was exported to."""
    folder = tmp_path_factory.mktemp("export")
    base, store = tiny_encoder(folder / "base", request.param), open_store(str(folder / "store"))
    members = [fit(finetune, base, epochs=2, pooling=pooling)[0] for pooling in ("first", "tokens")]
    model = import_model(store, members, "m", None, folder)
    heavier = model.members[1].model_copy(update={"weight": 3.0, "title": "\x1b[31mred"})
    model = models.publish(store, model.model_copy(update={"members": (model.members[0], heavier)}))
    export_model(store, model, folder / "out")
    return store, folder / "out"


def scores_in_pctl(store, name):
    return [each.scores for each in pctl.load(name, store=store.url, precision="fp32").predict(TEXTS, reads="anything")]


def test_the_code_on_the_card_gives_pctls_scores(exported, monkeypatch, tmp_path):
    store, folder = exported
    monkeypatch.chdir(folder)
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path))
    exec(re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1], names := {})
    for text, expected in zip(TEXTS, scores_in_pctl(store, "m"), strict=True):
        assert names["scores"](text) == pytest.approx(expected, abs=1e-5)


def test_a_member_that_pools_tokens_never_gets_a_random_head_from_a_pipeline(exported):
    with pytest.raises(ValueError, match="trust_remote_code"):
        transformers.pipeline("text-classification", str(exported[1] / "member-2"))


def test_exporting_and_importing_again_and_again_changes_no_score(exported, tmp_path):
    store, folder = exported
    back = models.publish(store, import_model(store, [folder], "back", None, tmp_path))
    assert scores_in_pctl(store, "back") == scores_in_pctl(store, "m")
    export_model(store, back, tmp_path / "again")
    assert import_model(store, [tmp_path / "again"], "again", None, tmp_path).members == back.members


def test_the_card_holds_no_control_code(exported):
    card = (exported[1] / "README.md").read_text()
    assert "\x1b" not in card
    assert "31mred" in card
