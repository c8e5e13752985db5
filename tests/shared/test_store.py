"""One suite for both kinds of store. The S3 one is real MinIO."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pctl.shared.errors import DamagedError, InputError, UnavailableError
from pctl.shared.records import files
from pctl.shared.store import FORMAT_VERSION, Format, open_store, transfer
from pctl.shared.store.base import FOLDERS


def test_an_object_is_read_back_replaced_and_deleted(store):
    assert store.get("a/b") is None
    store.put("a/b", b"one")
    store.put("a/b", b"two")
    assert store.get("a/b") == b"two"
    store.delete("a/b", "a/never")
    assert store.get("a/b") is None


def test_exactly_one_of_eight_racers_creates_a_key(store):
    with ThreadPoolExecutor(8) as pool:
        for race in range(10):
            won = list(pool.map(store.create, [f"race/{race}"] * 8, [b"%d" % racer for racer in range(8)]))
            assert sum(won) == 1
            assert store.get(f"race/{race}") == b"%d" % won.index(True)


def test_a_create_that_is_sent_again_still_wins(store):
    assert [store.create("claim/1", token) for token in (b"mine", b"mine", b"yours")] == [True, True, False]


def test_a_listing_is_sorted_recursive_and_confined_to_its_folder(store):
    for key in ("a/2", "a/10", "a/x/1", "ab/1"):
        store.put(key, b"123")
    assert [(entry.name, entry.size) for entry in store.list("a")] == [("10", 3), ("2", 3), ("x/1", 3)]
    assert [entry.name for entry in store.list("a", after="10")] == ["2", "x/1"]
    assert store.list("a", after="z") == store.list("nothing") == []


def test_listing_and_deleting_go_past_a_page(store):
    keys = [f"many/{number:04}" for number in range(1005)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store.put, keys, [b""] * len(keys)))
    assert [f"many/{entry.name}" for entry in store.list("many")] == keys
    store.delete(*keys)
    assert store.list("many") == []


def test_the_time_is_the_stores_own_whatever_ours_says(store, monkeypatch):
    store.put("a/b", b"")
    monkeypatch.setattr(time, "time", lambda: 0.0)
    assert abs(store.now() - store.list("a")[0].modified) < 60


@pytest.mark.parametrize("key", ["../out", "a/../../out", "/etc/out", "a//b", ".drafts/x", "a\\..\\b", "a/b\n", ""])
def test_no_key_reaches_outside_the_store(store, key):
    with pytest.raises(InputError, match="not a name"):
        store.put(key, b"")


@pytest.mark.parametrize("size", [0, 100, 17 << 20])
def test_files_come_back_whole(store, tmp_path, size):
    (tmp_path / "in").write_bytes(content := os.urandom(size))
    stored = transfer.save(store, {"deep/weights": tmp_path / "in"})
    assert (transfer.load(store, stored, tmp_path / "out") / "deep/weights").read_bytes() == content


@pytest.mark.parametrize("harm", ["damaged", "missing"])
def test_a_harmed_file_is_noticed_and_saving_it_again_mends_it(store, tmp_path, harm):
    (tmp_path / "in").write_bytes(b"weights")
    stored = transfer.save(store, {"w": tmp_path / "in"}, owner="task")
    key = f"files/task/{stored.files['w']}"
    store.put(key, b"weighty") if harm == "damaged" else store.delete(key)
    with pytest.raises(DamagedError, match=harm) as caught:
        transfer.load(store, stored, tmp_path / "out")
    assert caught.value.owners == ("task",)
    transfer.save(store, {"w": tmp_path / "in"}, owner="task")
    assert transfer.load(store, stored.only("w"), tmp_path / "out").read_bytes() == b"weights"


@pytest.mark.parametrize("name", ["../out", "/out", "a/../../out"])
def test_a_stored_name_cannot_lead_out_of_its_folder(name):
    with pytest.raises(ValueError, match="leads out"):
        files.Stored(owner="a", files={name: "b"})


def test_a_store_keeps_its_format_and_id_and_a_later_format_is_refused(store):
    assert store.read("format.json", Format) == Format(version=FORMAT_VERSION, id=open_store(store.url).id)
    store.put("format.json", b'{"version": 99, "id": "x", "more": 1}')
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        open_store(store.url)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_place_that_holds_the_users_own_files_is_not_taken_over(store, folder):
    store.put(f"mine/{folder}/table.csv", b"precious")
    with pytest.raises(InputError, match="not a pctl store"):
        open_store(f"{store.url}/mine")


def test_a_bucket_that_does_not_exist_is_named(s3_url):
    with pytest.raises(UnavailableError, match=r"s3://no-such-bucket/x .*NoSuchBucket"):
        open_store("s3://no-such-bucket/x")


def test_old_multipart_uploads_are_aborted_but_only_the_stores_own(s3_url, minio):
    store, client = open_store(s3_url), minio.client()
    prefix = s3_url.rpartition("/")[2]
    for key in (f"{prefix}/files/a/b", f"{prefix}-other/files/a/b"):
        client.create_multipart_upload(Bucket=minio.bucket, Key=key)

    def pending():
        uploads = client.list_multipart_uploads(Bucket=minio.bucket).get("Uploads", [])
        return sorted(upload["Key"] for upload in uploads if upload["Key"].startswith(prefix))

    store.abort_uploads(before=store.now() - 3600)
    assert len(pending()) == 2
    store.abort_uploads(before=store.now() + 60)
    assert pending() == [f"{prefix}-other/files/a/b"]


def test_an_endpoint_without_a_scheme_is_named(s3_url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "127.0.0.1:1")
    with pytest.raises(InputError, match="must start with http"):
        open_store(s3_url)
