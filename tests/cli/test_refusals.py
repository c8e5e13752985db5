"""A mistake gets one sentence that names it, exit status 2, and no job."""

import json
import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from pctl.cli.main import main
from pctl.scheduler import jobs
from pctl.shared.plain_text import plain
from pctl.shared.store import open_store

GOOD = [{"id": "1", "text": "so awful", "labels": ["Loaded Language"]}, {"id": "2", "text": "the cat", "labels": []}]
FILES = {
    "good.json": GOOD,
    "odd.json": [*GOOD, {"id": "3", "text": "hm", "labels": ["Sarcasm"]}],
    "other.json": [{"id": "9", "text": "a dog", "labels": []}],
    "foreign.json": [{"text": "Привіт усім моїм друзям", "labels": []}],
}
TRAIN = "submit train --base BASE --train good.json"


@pytest.fixture
def run(tmp_path, monkeypatch, tiny_base):
    monkeypatch.chdir(tmp_path)
    for name, rows in FILES.items():
        (tmp_path / name).write_text(json.dumps(rows))
    return lambda line: CliRunner().invoke(main, line.replace("BASE", str(tiny_base)).split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("submit train --base BASE --train lost.json", "lost.json does not exist"),
        ("submit train --base BASE --train odd.json", "'Sarcasm'"),
        ("submit train --base BASE --recipe multilingual", "--train is missing"),
        ("submit train --base BASE --train foreign.json", "--set reads=anything"),
        ("submit train --train good.json --base FacebookAI/no-such-model", "'FacebookAI/no-such-model' is neither"),
        ("submit train --train good.json --base ./no/such/folder", "'./no/such/folder' is neither"),
        ("submit train --train good.json --base .", "no safetensors"),
        (f"{TRAIN} --set epoch=1", "'epoch'"),
        (f"{TRAIN} --set weights=1,2", "2 weights for 3 members"),
        (f"{TRAIN} --seeds 1,x", "'x' is not a valid"),
        (f"{TRAIN} --seeds -1", "-1 is not in the range"),
        (f"{TRAIN} --name ../out", "cannot name a model"),
        (f"{TRAIN} --recipe best-ever", "no recipe 'best-ever'"),
        (f"{TRAIN} --recipe paper-ensemble", "--set paraphrase.copies=0"),
        (f"{TRAIN} --dev good.json", "Every --train row is in --dev"),
        (f"{TRAIN} --validation other.json", "no base is a T5"),
        (f"{TRAIN} --unlabelled other.json --set pseudo_labels.enabled=false", "No stage would use --unlabelled"),
        (f"{TRAIN} --folds 1", "1 is not in the range"),
        (f"{TRAIN} --set folds=-3", "2 to 20 folds, not -3"),
        (f"{TRAIN} --train good.json --folds 3", "3 different texts, and --train has 2"),
        (f"{TRAIN} --no-model", "Add --folds"),
        (f"{TRAIN} --folds 2 --no-model --dev other.json", "no model to score --dev"),
        (f"{TRAIN} --dev other.json --set thresholds.tune=one", "dev rows never are"),
        (f"{TRAIN} --validation good.json --set thresholds.tune=one", "Every --train row is in --validation"),
        (f"{TRAIN} --sweep epochs=1,2,many", "With epochs=many"),
        (f"{TRAIN} --sweep extra=none,lost.json", "lost.json does not exist"),
        (f"{TRAIN} --sweep epochs", "KEY=A,B"),
        (f"{TRAIN} --sweep epochs=1,1", "a value twice"),
        (f"{TRAIN} --sweep seeds=1,x", "whole numbers"),
        (f"{TRAIN} --sweep epochs=1,2 --sweep epochs=3", "the same key"),
        (f"{TRAIN} --sweep epochs=1,2,3,4,5,6 --sweep seeds=1,2,3,4,5,6", "36 jobs, and the limit is 32"),
        ("submit train --recipe zero-shot", "PCTL_LLM_URL"),
        ("submit score good.json --model lost", "no model 'lost'"),
        ("submit augment good.json --method pseudo-labels", "takes --model"),
        ("submit augment good.json --method synonyms --out good.json", "would replace it"),
        ("submit augment good.json --method synonyms --out rows.docx", "rows.docx"),
        ("score good.json", "`pctl submit score`"),
        ("predict --model lost good.json", "good.json is a file"),
        ("submit vote lost", "no job 'lost'"),
        ("status ../../etc", "not a name"),
        ("results lost --out x.csv --threshold nan", "not a number"),
        ("evaluate good.json other.json", "'9'"),
        ("worker --queues tpu", "'tpu'"),
        ("worker --queues llm", "needs an endpoint"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_queued(run, line, message):
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert jobs.all_ids(open_store(os.environ["PCTL_STORE"])) == []


def test_synonyms_without_wordnet_are_refused_with_the_cure(run, monkeypatch, tmp_path):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    assert "apt-get install wordnet-base" in run(f"{TRAIN} --set synonyms.copies=1").stderr


def test_a_dry_run_shows_the_graph_and_stores_nothing(run):
    result = run(f"{TRAIN} --dev other.json --dry-run")
    assert "7 of 7 tasks would run" in result.stdout
    store = open_store(os.environ["PCTL_STORE"])
    assert store.list("files") == store.list("jobs") == []


def test_a_sweep_has_a_job_for_each_combination_and_counts_shared_tasks_once(run):
    line = f"{TRAIN} --sweep seeds=1,1+2 --sweep threshold=0.2,0.4 --dry-run"
    titles = [json.loads(plan)["title"] for plan in run(f"{line} --json").stdout.splitlines()]
    assert titles == [f"seeds={seeds}, threshold={threshold}" for seeds in ("1", "1+2") for threshold in (0.2, 0.4)]
    assert "3 tasks would run, for 4 jobs" in run(line).stdout


def test_evaluate_gives_the_official_scorers_figures(run, real_data):
    folder = real_data / "semeval2021"
    scores = json.loads(
        run(f"evaluate {folder}/made_up_predictions.json {folder}/training_set_task1.txt --json").stdout
    )
    figures = [round(scores[f"hierarchical_{name}"], 5) for name in ("precision", "recall", "f1")]
    assert figures == [0.64842, 0.68432, 0.66589]
    assert len(scores["per_label"]) == 20


def commands(group=main, path=()):
    yield path
    if isinstance(group, click.Group):
        for name in group.list_commands(context := click.Context(group)):
            yield from commands(group.get_command(context, name), (*path, name))


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_every_commands_help_has_an_example_of_it(run, path):
    assert " ".join(["pctl", *path]) in run(" ".join([*path, "--help"])).stdout.partition("Example:")[2]


def test_status_imports_no_heavy_library():
    heavy = "torch", "pyarrow", "numpy", "celery", "boto3", "transformers", "openai"
    code = "import sys; from pctl.cli.main import main; main(['status'], standalone_mode=False); "
    code += f"print(set({heavy}) & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("set()\n")


def test_control_codes_in_a_users_text_are_shown_and_not_obeyed():
    assert plain("a\x1b[2J\x9b\rb\u202e\n") == "a\\x1b[2J\\x9b\\rb\\u202e\n"
