"""Every format that was released still opens. Never change a store under tests/stores: add one."""

import shutil
from pathlib import Path

import pytest

from pctl.shared.store import FORMAT_VERSION
from tests.faults.scene import calm, dump, outcome


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_store_of_an_earlier_release_gives_its_models_logs_and_results(local, version):
    shutil.copytree(Path(__file__).parents[1] / "stores" / f"format-{version}", local.settings.store)
    [job] = [job["id"] for job in local.json("status")["jobs"] if job["kind"] == "score"]
    assert outcome(local, job) == calm(dump(3))
    assert local.run("logs", job).stdout.count("Done") == 4
    assert len(local.json("models", "show", "zero-shot@1")["labels"]["labels"]) == 20
    assert "0 objects can go" in local.run("gc", "--keep-days", 100_000, "--dry-run").stdout
