import pyarrow as pa
import pytest

from pctl.shared.datasets.rare_labels import rare_rows
from pctl.shared.labels.label_set import Label, LabelSet
from pctl.shared.params.augment import LlmReport, Paraphrase, paraphrase_params, zero_shot_settings
from pctl.shared.records.schemas import TRAINING

LABELS = LabelSet(labels={"spam": Label(meaning="Sells something."), "rude": Label()})


def chosen(labels, share):
    table = pa.Table.from_pylist([{"id": str(n), "labels": names} for n, names in enumerate(labels)], TRAINING)
    return rare_rows(table, share)["id"].to_pylist()


def test_a_row_is_rare_if_any_of_its_labels_is_under_the_share():
    labels = [["a"], ["a", "b"], [], ["c"]]
    assert chosen(labels, 0.25) == []
    assert chosen(labels, 0.5) == ["1", "3"]
    assert chosen([], 0.5) == []


def test_a_share_of_one_takes_even_a_label_that_every_row_has():
    assert chosen([["a"], ["a"]], 1) == ["0", "1"]


def test_params_hold_what_shapes_a_paraphrase_and_not_what_chose_the_rows():
    params = paraphrase_params(Paraphrase(copies=1), LABELS, "small").model_dump()
    assert params == paraphrase_params(Paraphrase(copies=1, rare_share=0.5), LABELS, "small").model_dump()
    assert params != paraphrase_params(Paraphrase(copies=1), LABELS, "large").model_dump()
    assert "{text}" in params["prompts"]["explain"]


def test_a_label_without_a_meaning_is_defined_by_its_name():
    assert zero_shot_settings(LABELS, "small").definitions == "- spam: Sells something.\n- rude"


@pytest.mark.parametrize(
    ("rows", "asked", "failed", "has_failed"),
    [(0, 0, 0, False), (1, 1, 1, True), (4, 4, 2, False), (5, 5, 3, True), (99, 10, 10, False), (99, 21, 11, True)],
)
def test_work_has_failed_if_most_rows_did_or_more_than_a_few_and_most_of_those_asked(rows, asked, failed, has_failed):
    assert bool(LlmReport(rows=rows, asked=asked, failed=failed).problem) == has_failed
