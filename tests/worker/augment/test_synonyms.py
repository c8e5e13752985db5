import re
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.errors import InputError
from pctl.shared.records.schemas import ROWS_FILE, TRAINING
from pctl.shared.wordnet import find_wordnet
from pctl.worker.steps import synonyms
from tests.steps import run_step

LONG = "The doctors really hate the huge hospital, and maybe the children completely agree."


def row(text, id="7", labels=("Doubt",)):
    return {"id": id, "text": text, "labels": list(labels), "unknown": ["Smears"]}


def run(rows, **options):
    with tempfile.TemporaryDirectory() as name:
        source = Path(name, "in.parquet")
        pq.write_table(pa.Table.from_pylist(rows, TRAINING), source)
        params = {"settings": {"copies": 1, "rare_share": 1} | options}
        report = run_step(synonyms, params, inputs={"rows": source}, out=Path(name))
        table = pq.read_table(Path(name, ROWS_FILE))
    assert table.schema == TRAINING
    return table.to_pylist(), report.counts


def variants(text):
    return {new["text"] for new in run([row(text)], copies=20, word_share=1)[0]}


def test_rare_rows_get_distinct_copies_that_name_their_source():
    common = [row(LONG, id=str(n), labels=["Slogans"]) for n in range(3)]
    new, counts = run([*common, row(LONG), row("So it is.", id="8")], copies=3, rare_share=0.5)
    assert counts == {"synonym_rows": 3, "without_synonyms": 1}
    assert len({r["id"] for r in new}) == len({r["text"] for r in new} - {LONG}) == 3
    for r in new:
        assert (r["method"], r["source"], r["labels"], r["unknown"]) == ("synonyms", "7", ["Doubt"], ["Smears"])


def test_a_rows_copies_depend_on_the_seed_and_on_no_other_row():
    alone = run([row(LONG)], copies=3)[0]
    assert run([row("A huge car", id="1"), row(LONG)], copies=3)[0][-3:] == alone
    assert run([row(LONG)], copies=3, seed=1)[0] != alone


def test_sources_that_share_an_id_give_distinct_ids():
    new, _ = run([row("A huge car"), row("Those doctors")])
    assert len({r["id"] for r in new}) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Doctors, DOCTORS, doctors!", "Physicians, PHYSICIANS, physicians!"),
        ("he hates it", "he detests it"),
        ("she hid it", "she concealed it"),
        ("the biggest\n\none", "the largest\n\none"),
        ("a huge one", "a vast one"),
    ],
)
def test_case_inflection_articles_and_layout_are_kept(text, expected):
    assert variants(text) == {expected}


@pytest.mark.parametrize(
    "text",
    [
        "trump pence bush biden",
        "TRUMP AND BILL GATES",
        "we met Julia Child there",
        "Big Pharma",
        "SENATOR CHILD",
        "not never hardly nobody don't",
        "two dozen, twice, 1000 million",
        "#doctors @doctors https://example.org/doctors",
        "THE BIG BANG",
        "Правителството ни лъже",
    ],
)
def test_names_numbers_negations_links_and_set_phrases_are_kept(text):
    assert variants(text) == set()


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*LONG.split(), "NOT", "42", "trump", "\n", "\U0001f602", "İ", "ß"]), max_size=12))
def test_a_copy_differs_from_its_source_only_in_whole_words(words):
    text = " ".join(words)
    for new in variants(text):
        assert new != text
        assert re.sub("[A-Za-z]+", "w", new) == re.sub("[A-Za-z]+", "w", text)
        assert re.findall("NOT|trump", new) == re.findall("NOT|trump", text)


def test_without_wordnet_the_error_gives_the_cure(monkeypatch, tmp_path):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    with pytest.raises(InputError, match="apt-get install wordnet-base"):
        find_wordnet()
