import json

import pytest

from pctl.shared.datasets.corpora import ptc_corpus
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.records.schemas import TRAINING
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.label_file import read_label_file
from pctl.shared.tables.labelled import read_extra, read_training, read_unlabelled
from tests.shared.tables.label_sets import read_label_sets

LABELS = persuasion_labels()
VAGUE = "Obfuscation, Intentional vagueness, Confusion"
STRAW = "Misrepresentation of Someone's Position (Straw Man)"
HERRING = "Presenting Irrelevant Data (Red Herring)"
NOT_IN_PTC = {VAGUE, "Smears", "Glittering generalities (Virtue)"}


@pytest.fixture
def file(tmp_path):
    def file(name, content):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return file


def labelled(*cells):
    return [{"text": "words", "labels": cell} for cell in cells]


@pytest.mark.parametrize(
    "cell",
    [
        [VAGUE, STRAW, "Doubt", STRAW],
        [{"technique": name, "start": 0} for name in (VAGUE, STRAW, "Doubt")],
        f"{VAGUE.upper()}, {STRAW},doubt",
        f"{VAGUE.replace(', ', ',')} | {STRAW};Doubt;".replace("'", "\u2019"),
        f"{VAGUE}\n{STRAW}\nDoubt",
        json.dumps([VAGUE, STRAW, "Doubt"]),
        repr([VAGUE, STRAW, "Doubt"]),
        f"[{VAGUE!r}\n {STRAW!r} 'Doubt']",
        f"[{VAGUE}, {STRAW}, Doubt]",
    ],
)
def test_labels_are_read_however_they_are_listed(file, cell):
    table = read_training(file("a.jsonl", labelled(cell)), LABELS, Columns())
    assert table.schema == TRAINING
    assert table["labels"].to_pylist() == [[VAGUE, STRAW, "Doubt"]]


def test_no_labels_has_many_spellings_and_empty_texts_are_left_out(file):
    rows = [{"text": " ", "labels": ["Doubt"]}, *labelled([], None, "", "[]", "None")]
    table = read_training(file("a.jsonl", rows), LABELS, Columns())
    assert table["labels"].to_pylist() == [[]] * 5
    assert table["id"].to_pylist() == ["2", "3", "4", "5", "6"]


def test_each_label_may_have_its_column(file):
    path = file("a.csv", "Text,DOUBT,flag_waving,source\na,1,0,web\nb,,TRUE,web\nc,x,1.0,web\n")
    table = read_training(path, LABELS, Columns())
    assert table["labels"].to_pylist() == [["Doubt"], ["Flag-waving"], ["Doubt", "Flag-waving"]]
    assert table["source"].to_pylist() == [None] * 3
    unknown = read_extra(path, LABELS, Columns(), None).rows["unknown"][0].as_py()
    assert set(unknown) == set(LABELS.names) - {"Doubt", "Flag-waving"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", labelled([], ["Smeers"]), "line 2 has the unknown label 'Smeers'. Did you mean 'Smears'"),
        ("a.jsonl", labelled("Doubt, straw man"), "Did you mean .Misrepresentation"),
        ("a.json", json.dumps(labelled([], ["ethos"])), "row 2 has 'Ethos', which is a group"),
        ("a.jsonl", [*labelled([]), {"text": "b"}], "line 2 has no 'labels'"),
        ("a.jsonl", '{"text": "a", "labels": []}\n{"text', "line 2 is damaged"),
        ("a.csv", "text,labels\na, b,Doubt\n", "line 2 is damaged, as it has 3 cells"),
        ("a.csv", "id,text\n1,a\n", "has no labels column"),
        ("a.csv", "text,Doubt\na,0.7\n", "line 2 has '0.7' under 'Doubt'"),
        ("a.csv", "text,Doubt,Slogan\na,1,1\n", "'Slogan', which is no label. Did you mean 'Slogans'"),
        ("a.csv", "text,labels\n,Doubt\n", "no rows with text"),
    ],
)
def test_a_bad_training_file_is_refused_by_file_and_row(file, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_training(file(name, content), LABELS, Columns())


def test_labels_keep_the_order_of_their_file(file):
    path = file("a.jsonl", labelled(["Smears", "Doubt"], ["Doubt", "Smears"]))
    assert read_training(path, LABELS, Columns())["labels"].to_pylist() == [["Smears", "Doubt"], ["Doubt", "Smears"]]
    path = file("b.jsonl", labelled(["Slogans", "Loaded_Language"], ["Loaded_Language", "Slogans"]))
    assert [names[0] for names in read_extra(path, LABELS, Columns(), None).rows["labels"].to_pylist()] == [
        "Slogans",
        "Loaded Language",
    ]


def test_every_unknown_label_is_named_at_once(file):
    with pytest.raises(InputError, match=r"(?s)line 1 has .*'Smeers'.*line 3 has .*'Dobt'.*line 3 has .*'Joy'"):
        read_training(file("a.jsonl", labelled(["Smeers"], ["Smeers"], ["Dobt", "Joy"])), LABELS, Columns())


def test_ptc_is_recognised_and_what_it_does_not_say_is_unknown(file):
    path = file("a.jsonl", labelled(["Doubt"], "Name_Calling,Labeling,Whataboutism,Straw_Men,Red_Herring"))
    first, second = read_extra(path, LABELS, Columns(), None).rows.to_pylist()
    assert (first["labels"], set(first["unknown"])) == (["Doubt"], NOT_IN_PTC)
    assert second["labels"] == ["Name calling/Labeling"]
    assert set(second["unknown"]) == NOT_IN_PTC | {"Whataboutism", STRAW, HERRING}
    assert ptc_corpus().annotated == set(LABELS.names) - NOT_IN_PTC


def test_extra_rows_in_our_own_names_are_fully_known(file):
    table = read_extra(file("a.jsonl", labelled(["Doubt", "Smears"])), LABELS, Columns(), None).rows
    assert table["unknown"].to_pylist() == [[]]


def test_a_mapping_may_rename_merge_and_ignore(file):
    mapping = file("m.toml", '[labels]\nslur = "smears"\ndodge = "Distraction"\ntu_quoque = "Whataboutism"\njoy = []')
    path = file("a.jsonl", labelled(["SLUR", "joy"], ["dodge", "tu_quoque"]))
    first, second = read_extra(path, LABELS, Columns(), mapping).rows.to_pylist()
    assert (first["labels"], second["labels"]) == (["Smears"], ["Whataboutism"])
    assert set(LABELS.names) - set(first["unknown"]) == {"Smears", "Whataboutism", STRAW, HERRING}
    assert set(second["unknown"]) - set(first["unknown"]) == {STRAW, HERRING}
    with pytest.raises(InputError, match=r"m\.toml maps to 'Nope'"):
        read_extra(path, LABELS, Columns(), file("m.toml", '[labels]\nslur = "Nope"'))


def test_unlabelled_rows_are_the_readable_ones_without_labels(file):
    path = file("a.jsonl", '{"text": ""}\noops\n{"text": "hi", "labels": ["Doubt"]}')
    expected = {"id": "3", "text": "hi", "labels": [], "unknown": [], "method": None, "source": None}
    assert read_unlabelled(path, Columns()).to_pylist() == [expected]


def test_predictions_need_no_text_and_may_name_groups(file):
    path = file("a.json", '[{"id": "01", "labels": ["ethos", "Doubt"]}]')
    assert read_label_sets(path, LABELS) == [("01", {"Ethos", "Doubt"})]


def test_a_label_file_is_a_list_or_a_hierarchy(file):
    assert read_label_file(file("a.txt", "\ufeff# Ours\r\nspam \r\n\r\nfear, dread\r\n")).names == [
        "spam",
        "fear, dread",
    ]
    assert read_label_file(file("a.toml", 'labels = ["b", "a"]')).names == ["b", "a"]
    labels = read_label_file(file("a.toml", '[groups]\nbad = []\n[labels.spam]\nparents = ["bad"]'))
    assert labels.with_ancestors(["spam"]) == {"spam", "bad"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\n", "names no labels"),
        ("a.txt", "spam\nSpam", "letter case"),
        ("a.json", '["spam"]', "looks like JSON"),
        ("a.toml", "[labels", "not valid TOML"),
        ("a.toml", '[labels.spam]\nparents = ["bad"]', "not under"),
    ],
)
def test_a_bad_label_file_is_refused(file, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_label_file(file(name, content))
