import os
from dataclasses import replace

from pctl.shared.settings import Settings
from pctl.shared.store import open_store, transfer
from pctl.worker.runtime.cache import Cache
from pctl.worker.runtime.checkpoints import Checkpoints


def test_the_cache_drops_the_least_recently_used_but_nothing_in_use(tmp_path):
    store = open_store(str(tmp_path / "store"))
    settings = replace(Settings.from_environment({"PCTL_CACHE": str(tmp_path / "cache")}), cache_bytes=250)
    paths = []
    for number in range(4):
        (tmp_path / "file").write_bytes(bytes([number]) * 100)
        paths.append(Cache(store, settings).fetch(transfer.save(store, {"file": tmp_path / "file"})))
    for path, used in zip(paths, (300, 100, 200), strict=False):
        os.utime(path, (used, used))
    Cache(store, settings).trim()
    assert [path.exists() for path in paths] == [True, False, False, True]
    Cache(store, replace(settings, cache_bytes=1)).trim()
    assert [path.exists() for path in paths] == [False, False, False, True]


def test_only_the_latest_checkpoint_is_kept_and_a_damaged_one_is_not_used(store, tmp_path):
    kept = Checkpoints(store, "task")
    for step in range(5):
        (folder := tmp_path / str(step)).mkdir()
        (folder / "checkpoint").write_text(str(step))
        kept.add(folder / "checkpoint")
    kept.flush()
    [entry] = store.list("kept/task")
    assert Checkpoints(store, "task").restore(tmp_path / "first")["checkpoint"].read_text() == "4"
    store.put(f"kept/task/{entry.name}", b"5")
    later = Checkpoints(store, "task")
    assert later.restore(tmp_path / "second") == {}
    later.discard()
    assert store.list("kept") == []
