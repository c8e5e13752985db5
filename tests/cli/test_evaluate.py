import json

import pytest
from click.testing import CliRunner

from pctl.cli.main import main

ROWS = [(row, f"text {row % 10}", "Smears", "Smears" if row % 10 < 7 else "Doubt") for row in range(200)]


@pytest.fixture
def evaluate(tmp_path):
    def run(header, line, *options):
        gold, predictions = tmp_path / "gold.csv", tmp_path / "predictions.json"
        gold.write_text("\n".join([header, *(line.format(*row) for row in ROWS)]))
        predictions.write_text(json.dumps([{"id": row[0], "labels": [row[3]]} for row in reversed(ROWS)]))
        done = CliRunner().invoke(main, ["evaluate", str(predictions), str(gold), *options], catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout) if options else done.stdout

    return run


def width(scores):
    return scores["intervals"]["overall"]["micro_f1"]["high"] - scores["intervals"]["overall"]["micro_f1"]["low"]


def test_json_has_intervals_beside_the_official_figures(evaluate):
    scores = evaluate("id,labels", "{0},{2}", "--json")
    assert (scores["rows"], scores["micro_f1"]) == (200, 0.7)
    assert scores["per_label"]["Smears"] == {"precision": 1, "recall": 0.7, "f1": 14 / 17, "support": 200}
    smears = scores["intervals"]["labels"]["Smears"]["f1"]
    assert smears["low"] < smears["value"] == 14 / 17 < smears["high"]
    assert scores["intervals"]["groups"]["Ad Hominem"]["f1"] == {"value": 1, "low": 1, "high": 1}


def test_repeated_gold_texts_are_resampled_together_whatever_the_empty_rows(evaluate):
    together = evaluate("id,text,labels", "{0},{1},{2}", "--json")
    assert width(together) > 3 * width(evaluate("id,labels", "{0},{2}", "--json"))
    assert evaluate("id,text,labels", "{0},{1},{2}\n\n,,", "--json") == together


def test_a_gold_file_with_two_likely_text_columns_is_still_scored(evaluate):
    assert evaluate("id,caption,body,labels", "{0},{1},{1},{2}", "--json")["micro_f1"] == 0.7


def test_the_table_has_labels_groups_and_intervals(evaluate):
    lines = [" ".join(line.split()) for line in evaluate("id,labels", "{0},{2}").splitlines()]
    assert "Ad Hominem 1.000 1.000 1.000 1.000 to 1.000 200" in lines
    assert any(line.startswith("Smears 1.000 0.700 0.824 0.7") for line in lines)
    assert any(line.startswith("Micro F1 0.70000 0.6") for line in lines)


def test_augmented_gold_rows_need_no_prediction(tmp_path):
    row = {"id": "1", "text": "a", "labels": ["Doubt"], "unknown": [], "method": None, "source": None}
    (tmp_path / "gold.json").write_text(json.dumps([row, row | {"id": "2", "method": "synonyms", "source": "1"}]))
    (tmp_path / "given.json").write_text(json.dumps([{"id": "1", "labels": ["Doubt"]}]))
    done = CliRunner().invoke(main, ["evaluate", str(tmp_path / "given.json"), str(tmp_path / "gold.json"), "--json"])
    assert (json.loads(done.stdout)["rows"], json.loads(done.stdout)["micro_f1"]) == (1, 1)
