"""Large transfers over a connection that fails, and buckets that cannot serve."""

import os
import time
from collections import Counter
from urllib.parse import parse_qs, urlsplit

import pytest

from pctl.shared.errors import InputError, UnavailableError
from pctl.shared.store import open_store, s3
from tests.faults.proxies import s3_proxy

SLOW_DOWN = 503, [], b"<Error><Code>SlowDown</Code></Error>"


@pytest.fixture
def through(s3_url, minio, monkeypatch, request):
    """Opens the store behind a proxy."""

    def open_through(meddle, **options):
        proxy = s3_proxy(minio.url, meddle)
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.__enter__())
        request.addfinalizer(lambda: proxy.__exit__(None, None, None))
        return open_store(s3_url, **options)

    return open_through


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "_PART_BYTES", 5 << 20)
    (tmp_path / "large").write_bytes(os.urandom(11 << 20))
    return tmp_path / "large"


def test_only_the_part_that_failed_is_sent_again_and_a_lost_last_reply_costs_nothing(through, large):
    sent, moved = Counter(), []

    def meddle(request, forward):
        query = parse_qs(urlsplit(request.path).query)
        if "uploadId" not in query:
            return forward()
        sent[what := query.get("partNumber", ["complete"])[0]] += 1
        if what == "2" and sent[what] < 3:
            return SLOW_DOWN
        answer = forward()
        return None if what == "complete" and sent[what] == 1 else answer

    (store := through(meddle)).upload("files/a/b", large, moved.append)
    assert sent == {"1": 1, "2": 3, "3": 1, "complete": 2}
    assert (store.get("files/a/b"), sum(moved)) == (large.read_bytes(), 11 << 20)


def test_an_upload_that_is_refused_leaves_no_parts(through, large, minio, s3_url):
    denied = 403, [], b"<Error><Code>AccessDenied</Code></Error>"
    store = through(lambda request, forward: denied if "partNumber=2" in request.path else forward())
    with pytest.raises(UnavailableError, match="AccessDenied"):
        store.upload("files/a/b", large)
    uploads = minio.client().list_multipart_uploads(Bucket=minio.bucket).get("Uploads", [])
    assert not [each for each in uploads if each["Key"].startswith(s3_url.rpartition("/")[2])]


def test_a_download_that_breaks_goes_on_from_there(through, large, tmp_path):
    ranges = []

    def meddle(request, forward):
        status, headers, body = forward()
        if request.command == "GET" and request.path.endswith("files/a/b"):
            ranges.append(request.headers.get("Range"))
            request.cut_at = 4 << 20
        return status, headers, body

    (store := through(meddle)).upload("files/a/b", large)
    assert store.download("files/a/b", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == large.read_bytes()
    assert ranges == [None, f"bytes={4 << 20}-", f"bytes={8 << 20}-"]


def test_a_server_that_was_answering_is_waited_for_beyond_a_commands_first_patience(through):
    down_until = 0
    store = through(lambda request, forward: SLOW_DOWN if time.monotonic() < down_until else forward(), patience=1)
    down_until = time.monotonic() + 3
    store.put("a", b"kept")
    assert store.get("a") == b"kept"


@pytest.mark.parametrize("bucket", ["mine--usw2-az1--x-s3", "point--usw2-az1--xa-s3"])
def test_a_directory_bucket_is_refused(s3_url, bucket):
    with pytest.raises(InputError, match="directory bucket"):
        open_store(f"s3://{bucket}/pctl")


def test_a_server_that_lists_out_of_order_is_refused(through):
    listings = []

    def meddle(request, forward):
        if (
            "list-type" in request.path
            and "probes" in request.path
            and listings.append(1) is None
            and len(listings) > 1
        ):
            status, headers, body = forward()
            head, *entries = body.split(b"<Contents>")
            entries[-1], end, tail = entries[-1].rpartition(b"</Contents>")
            entries[-1] += end
            return status, headers, b"<Contents>".join([head, *reversed(entries)]) + tail
        return forward()

    with pytest.raises(InputError, match="in order"):
        through(meddle)


def test_a_versioned_bucket_is_refused_unless_old_versions_expire(s3_url, minio):
    client, bucket = minio.client(), f"versioned-{s3_url[-8:]}"
    client.create_bucket(Bucket=bucket)
    client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    with pytest.raises(InputError, match="keeps old versions"):
        open_store(f"s3://{bucket}/pctl")
    rule = {"Status": "Enabled", "Filter": {"Prefix": "pctl/"}, "NoncurrentVersionExpiration": {"NoncurrentDays": 1}}
    client.put_bucket_lifecycle_configuration(Bucket=bucket, LifecycleConfiguration={"Rules": [rule]})
    assert open_store(f"s3://{bucket}/pctl").id
    with pytest.raises(InputError, match="keeps old versions"):
        open_store(f"s3://{bucket}/elsewhere")
