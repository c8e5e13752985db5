"""`pctl.load`, as a host program uses it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pctl
from pctl.shared.errors import InputError

STORE = Path(__file__).parents[1] / "stores" / "format-1"
TEXTS = ["so awful", "really a crook"]


@pytest.fixture
def store(tmp_path):
    return str(shutil.copytree(STORE, tmp_path / "store"))


@pytest.fixture
def model(store):
    return pctl.load("encoder", store=store)


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table, dict])
def test_a_table_is_scored_by_its_text_column(model, table):
    assert model.predict(table({"id": ["a", "b"], "Text": TEXTS})) == model.predict(TEXTS)
    with pytest.raises(InputError, match="cannot tell which"):
        model.predict(table({"a": TEXTS, "b": TEXTS}))


def test_every_kind_of_missing_value_is_empty(model):
    missing = [None, pd.NA, pd.NaT, float("nan"), np.float32("nan")]
    for texts in (missing, pd.Series([None], dtype="string"), pa.array([None], pa.string())):
        assert {prediction.status for prediction in model.predict(texts)} == {"empty"}


@pytest.mark.parametrize("texts", ["one text", [{"text": "a"}], [["a"]], np.array([TEXTS]), {"text": "one row"}])
def test_what_is_no_list_of_texts_is_refused(model, texts):
    with pytest.raises(InputError, match="predict takes"):
        model.predict(texts)


def test_the_host_keeps_its_allocator_threads_random_numbers_and_environment(store):
    code = f"""
import os, sys, pctl, torch, transformers, peft
symbols = []
sys.addaudithook(lambda event, arguments: event == "ctypes.dlsym" and symbols.append(arguments[1]))
state = lambda: (torch.get_num_threads(), torch.get_rng_state().tolist(), torch.is_grad_enabled(), dict(os.environ))
before = state()
for name in ("encoder", "t5"):
    pctl.load(name, store={store!r}).predict([f"so awful {{n}}" for n in range(300)])
assert "mallopt" not in symbols
assert state() == before
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True)
