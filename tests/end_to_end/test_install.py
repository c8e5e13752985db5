"""pctl as a user gets it: installed in another environment, far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests import tiny

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("cli", "scheduler", "shared", "worker")


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of what .dockerignore lets into an image, which must be enough to build the package."""
    source = tmp_path / "source"
    source.mkdir()
    for name in [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]:
        if (ROOT / name).is_dir():
            litter = shutil.ignore_patterns("__pycache__", "*.egg-info", ".*")
            shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=litter)
        else:
            shutil.copy(ROOT / name, source)
    return source


def wheel(source):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    shutil.copy(ROOT / ".gitignore", source)
    git = ["git", "-c", "user.name=pctl", "-c", "user.email=pctl@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Snapshot"]):
        run(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def install(requirement, environment):
    """Install into a new environment that borrows this one's libraries, and return its site-packages."""
    venv.create(environment, symlinks=True)
    site = next(environment.glob("lib/python*/site-packages"))
    # Python does not read the .pth files of a folder that is added this way, so the editable pctl stays unseen.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    run(environment / "bin" / "python", "-m", "pip", "install", *options, requirement, cwd=environment)
    return site


def files_in(folder):
    return {path.relative_to(folder) for name in PACKAGES for path in (folder / name).rglob("*") if path.is_file()}


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("publish", [wheel, pytest.param(git_url, marks=pytest.mark.variant)])
def test_an_installed_pctl_is_whole_and_trains_and_scores(publish, source, tmp_path):
    expected = files_in(source)
    site = install(publish(source), tmp_path / "environment")
    shutil.rmtree(source)
    python, pctl = (tmp_path / "environment" / "bin" / name for name in ("python", "pctl"))

    assert {path.name for path in site.iterdir() if path.suffix not in (".dist-info", ".pth")} == {"pctl"}
    assert files_in(site / "pctl") == expected
    assert {"persuasion.toml", "default.toml", "written.jsonl"} <= {path.name for path in expected}
    assert (site / "pctl" / "py.typed").is_file()
    for name in PACKAGES:
        origin = run(python, "-c", f"import pctl.{name} as package; print(package.__file__)", cwd=tmp_path)
        assert Path(origin.strip()).is_relative_to(site)

    tiny.tiny_encoder(tmp_path / "base")
    unseen = tiny.keyword_rows(40, seed=1)
    write_rows(tmp_path / "train.jsonl", tiny.keyword_rows())
    write_rows(tmp_path / "dump.jsonl", [{"id": row["id"], "text": row["text"]} for row in unseen])
    settings = [f"--set={name}={value}" for name, value in (tiny.QUICK | {"epochs": 20, "corpus.epochs": 0}).items()]
    train = ["--train", "train.jsonl", "--base", "./base", "--seeds", "42", "--name", "tiny", *settings]
    run(pctl, "submit", "train", *train, "--wait", cwd=tmp_path)
    run(pctl, "submit", "score", "dump.jsonl", "--model", "tiny", "--out", "scored.jsonl", cwd=tmp_path)

    scored = [json.loads(line) for line in (tmp_path / "scored.jsonl").read_text().splitlines()]
    assert [row["id"] for row in scored] == [row["id"] for row in unseen]
    assert sum(set(row["labels"]) == set(gold["labels"]) for row, gold in zip(scored, unseen, strict=True)) >= 32
