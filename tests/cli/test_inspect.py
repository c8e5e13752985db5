import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from pctl.cli.main import main
from pctl.shared.store.s3 import S3Store
from tests.shared.tables.saved import save, zipped
from tests.shared.tables.test_sources import DOWNLOADS


def inspect(*arguments, status=0):
    done = CliRunner().invoke(main, ["inspect", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.stderr
    return done.stderr if status else json.loads(done.stdout) if "--json" in arguments else done.stdout


def test_it_shows_the_files_and_the_first_rows_and_needs_no_store(tmp_path):
    found = inspect(save(tmp_path, DOWNLOADS["X"]), "--rows", 2, "--keep", "author", "--json")
    assert [(file["file"], file["export"]) for file in found["files"]] == [
        (f"data/tweets{part}.js", "X archive") for part in ("", "-part2", "-part10")
    ]
    assert "data/like.js" in found["passed_over"]
    assert found["rows"] == [
        {"id": id_, "text": text, "status": "ok", "kept": {"author": "ann"}}
        for id_, text in [("1", "one"), ("2", "two")]
    ]
    assert not Path(os.environ["PCTL_STORE"]).exists()


def test_an_archive_on_s3(s3_url):
    S3Store(s3_url, patience=5).put("export.zip", zipped(DOWNLOADS["Telegram"]))
    assert [row["text"] for row in inspect(f"{s3_url}/export.zip", "--json")["rows"]] == ["one", "two", "thrée"]


def test_the_users_text_reaches_the_terminal_as_text(tmp_path):
    shown = inspect(save(tmp_path, {"a.csv": "text,\x1b[2Jx\n[bold]hi\x1b[31m,1\n"}), "--keep", "\x1b[2Jx")
    assert r"[bold]hi\x1b[31m" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--encoding", "zip"], "not an encoding"),
        (["--keep", "nope"], "no column 'nope'"),
        (["gone"], "does not exist"),
    ],
)
def test_a_mistake_is_named(tmp_path, options, cause):
    assert cause in inspect(save(tmp_path, {"a.csv": "text\nhi\n"}), *options, status=2)


def test_a_table_of_pictures_without_text_is_told_of_the_option_for_them(tmp_path):
    told = inspect(save(tmp_path, {"a.csv": "id,photo\n1,a.jpg\n"}), status=2)
    assert "Its columns are: 'id', 'photo'. To read the text in its pictures, add --pictures." in told
