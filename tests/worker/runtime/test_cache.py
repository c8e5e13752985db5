import os
from dataclasses import replace

import pytest

from pctl.scheduler import gc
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


def cached(store, tmp_path, content=b"texts", owner=None):
    (tmp_path / "file").write_bytes(content)
    cache = Cache(store, Settings.from_environment({"PCTL_CACHE": str(tmp_path / "cache")}))
    return cache, transfer.save(store, {"file": tmp_path / "file"}, owner).only("file")


HARMS = {
    "changed": lambda path: path.write_bytes(b"taxes"),
    "emptied": lambda path: path.write_bytes(b""),
    "removed": lambda path: path.unlink(),
    "without its manifest": lambda path: (path.write_bytes(b"taxes"), path.with_name(".pctl-manifest").unlink()),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_entry_is_fetched_or_made_again(tmp_path, harm):
    cache, stored = cached(open_store(str(tmp_path / "store")), tmp_path)

    def derived():
        return cache.get("derived", lambda draft: (draft / "file").write_bytes(b"texts")) / "file"

    for get in (lambda: cache.fetch(stored), derived):
        HARMS[harm](get())
        assert get().read_bytes() == b"texts"


def test_an_intact_entry_is_not_fetched_again(tmp_path):
    cache, stored = cached(store := open_store(str(tmp_path / "store")), tmp_path)
    os.utime(cache.fetch(stored).with_name(".pctl-manifest"), (0, 0))
    store.delete(f"files/{stored.owner}/{stored.files['file']}")
    assert cache.fetch(stored).read_bytes() == b"texts"


def test_a_worker_drops_its_copies_of_what_gc_deleted_and_no_others(store, tmp_path):
    cache, gone = cached(store, tmp_path, b"gone")
    shown = gc.find_garbage(store, keep_days=0)
    _, later = cached(store, tmp_path, b"later")
    elsewhere, foreign = cached(open_store(str(tmp_path / "elsewhere")), tmp_path, b"foreign")
    paths = [cache.fetch(gone), cache.fetch(later), elsewhere.fetch(foreign)]
    gc.collect(store, 0, shown)
    cache.follow_gc()
    assert [path.exists() for path in paths] == [False, True, True]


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
