"""A store under an S3 prefix, reached with the standard AWS settings."""

import math
import os
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import boto3
import tenacity
import urllib3
from botocore import exceptions
from botocore.config import Config

from pctl.shared.errors import InputError, UnavailableError
from pctl.shared.store.base import Entry, OnBytes, Store, inside, unwatched

if TYPE_CHECKING:
    from mypy_boto3_s3.type_defs import CompletedPartTypeDef, ObjectTypeDef


OUTAGE_SECONDS = 120.0
"""The least time for which a server that was answering is tried again."""
_PART_BYTES = 16 << 20
_MOST_PARTS = 10_000  # S3's limit.
_PARTS_AT_ONCE = 8
_CLOCK_SECONDS = 30  # How long a reading of the server's clock is carried forward by our own.
_BROKEN_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)
_FAILURES = (exceptions.BotoCoreError, exceptions.ClientError, *_BROKEN_CONNECTION)


class S3Store(Store):
    def __init__(self, url: str, patience: float) -> None:
        """A call is tried again for `patience` seconds from its first failure, or longer if the last was answered."""
        self.url = url
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._patience = patience
        self._is_answering = False
        self._clock = (float("-inf"), 0.0)
        config = Config(
            connect_timeout=5,
            read_timeout=min(patience, 30),
            retries={"total_max_attempts": 1},
            max_pool_connections=32,
            request_checksum_calculation="when_required",  # The newer default breaks older S3-compatible servers.
            response_checksum_validation="when_required",
        )
        try:
            self._s3 = self._call(lambda: boto3.Session().client("s3", config=config))
            self._is_answering = False  # Making the client asked nothing of the server.
        except ValueError as error:
            raise InputError(f"{error}. AWS_ENDPOINT_URL must start with http:// or https://.") from None

    def get(self, key: str) -> bytes | None:
        return self._call_unless(("NoSuchKey",), lambda: self._s3.get_object(**self._at(key))["Body"].read())

    def put(self, key: str, data: bytes) -> None:
        self._call(lambda: self._s3.put_object(**self._at(key), Body=data))

    def _put_if_absent(self, key: str, data: bytes) -> bool:
        at = self._at(key)
        return bool(
            self._call_unless(("PreconditionFailed",), lambda: self._s3.put_object(**at, Body=data, IfNoneMatch="*"))
        )

    def upload(self, key: str, path: Path, moved: OnBytes = unwatched) -> None:
        if path.stat().st_size > _PART_BYTES:
            self._upload_in_parts(key, path, moved)
        else:
            self.put(key, data := path.read_bytes())
            moved(len(data))

    def download(self, key: str, path: Path, moved: OnBytes = unwatched) -> bool:
        return self._download(self._prefix + inside(key), path, moved)

    def delete(self, *keys: str) -> None:
        """One by one, because DeleteObjects always carries a checksum that older servers refuse."""

        def delete_one(key: str) -> None:
            self._call(lambda: self._s3.delete_object(**self._at(key)))

        with ThreadPoolExecutor(16) as pool:
            list(pool.map(delete_one, keys))

    def list(self, folder: str, after: str = "") -> list[Entry]:
        prefix = f"{self._prefix}{inside(folder)}/"
        return [
            Entry(found["Key"].removeprefix(prefix), found["LastModified"].timestamp(), found["Size"])
            for found in self._objects(prefix, prefix + after)
        ]

    def now(self) -> float:
        if time.monotonic() - self._clock[0] > _CLOCK_SECONDS:
            self.list("clock")
        read_at, reading = self._clock
        return reading + time.monotonic() - read_at

    def abort_uploads(self, before: float) -> None:
        def abort() -> None:
            # MinIO takes a Prefix here for a whole key, so the bucket is listed.
            for page in self._s3.get_paginator("list_multipart_uploads").paginate(Bucket=self._bucket):
                for upload in page.get("Uploads", []):
                    if upload["Key"].startswith(ours) and upload["Initiated"].timestamp() < before:
                        self._s3.abort_multipart_upload(
                            Bucket=self._bucket, Key=upload["Key"], UploadId=upload["UploadId"]
                        )

        ours = (f"{self._prefix}files/", f"{self._prefix}kept/")
        self._call(abort)

    def check_deletes(self) -> None:
        at = self._at(f"probes/{uuid.uuid4().hex}")
        version = self._call(lambda: self._s3.put_object(**at, Body=b"")).get("VersionId", "null")
        self._call(lambda: self._s3.delete_object(**at))
        if version != "null" and not self._expires_old_versions():
            raise InputError(
                f"The bucket {self._bucket} keeps old versions, so deleted texts and every heartbeat would stay for "
                "ever. Suspend its versioning, or add a lifecycle rule with NoncurrentVersionExpiration for the "
                f"prefix {self._prefix!r} and allow s3:GetLifecycleConfiguration."
            )

    def copy_to(self, folder: Path) -> Path:
        """Download the user's object at this URL, or every object below it, and give the copy's path."""
        name = self._prefix.rstrip("/")
        copy = folder / (Path(name).name.lstrip(".") or self._bucket)
        if name and self._download(name, copy):
            return copy
        keys = [found["Key"] for found in self._objects(self._prefix, "") if not found["Key"].endswith("/")]
        if not keys:
            raise InputError(f"{self.url} does not exist.")

        def download_one(key: str) -> None:
            path = copy / key.removeprefix(self._prefix)
            if not path.resolve().is_relative_to(copy.resolve()):
                raise InputError(f"{self.url} holds the object {key!r}, whose name leads out of it. Rename that.")
            path.parent.mkdir(parents=True, exist_ok=True)
            self._download(key, path)

        with ThreadPoolExecutor(16) as pool:  # A folder of pictures is many small objects.
            list(pool.map(download_one, keys, buffersize=64))
        return copy

    def _expires_old_versions(self) -> bool:
        found = self._call_unless(
            ("NoSuchLifecycleConfiguration", "AccessDenied"),
            lambda: self._s3.get_bucket_lifecycle_configuration(Bucket=self._bucket),
        )
        return any(
            rule["Status"] == "Enabled"
            and "NoncurrentVersionExpiration" in rule
            and set(rule.get("Filter", {})) <= {"Prefix"}
            and self._prefix.startswith(rule.get("Filter", {}).get("Prefix", rule.get("Prefix", "")))
            for rule in (found["Rules"] if found else [])
        )

    def _upload_in_parts(self, key: str, path: Path, moved: OnBytes) -> None:
        """boto3's own uploader gives up the whole file when one part fails. Here each part is tried again alone."""
        size, at = path.stat().st_size, self._at(key)
        part_bytes = max(_PART_BYTES, math.ceil(size / _MOST_PARTS))
        upload: dict[str, Any] = at | {
            "UploadId": self._call(lambda: self._s3.create_multipart_upload(**at))["UploadId"]
        }

        def send(number: int) -> CompletedPartTypeDef:
            data = os.pread(file.fileno(), part_bytes, (number - 1) * part_bytes)
            sent = self._call(lambda: self._s3.upload_part(**upload, PartNumber=number, Body=data))
            moved(len(data))
            return {"PartNumber": number, "ETag": sent["ETag"]}

        try:
            with path.open("rb") as file, ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
                parts = list(pool.map(send, range(1, math.ceil(size / part_bytes) + 1)))
            if not self._call_unless(
                ("NoSuchUpload",),
                lambda: self._s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts}),
            ):
                self._call(lambda: self._s3.head_object(**at))  # It is there if only the first reply was lost.
        except BaseException:
            with suppress(*_FAILURES):  # Or else `gc` aborts it.
                self._s3.abort_multipart_upload(**upload)
            raise

    def _objects(self, prefix: str, after: str) -> Iterable[ObjectTypeDef]:
        def pages() -> Iterable[ObjectTypeDef]:
            found = []
            paginator = self._s3.get_paginator("list_objects_v2")
            for page in paginator.paginate(Bucket=self._bucket, Prefix=prefix, StartAfter=after):
                date = parsedate_to_datetime(page["ResponseMetadata"]["HTTPHeaders"]["date"])
                self._clock = (time.monotonic(), date.timestamp())
                found += page.get("Contents", [])
            return found

        return self._call(pages)

    def _download(self, key: str, path: Path, moved: OnBytes = unwatched) -> bool:
        """A connection that breaks is taken up where it broke."""
        at: dict[str, Any] = {"Bucket": self._bucket, "Key": key}
        if not (first := self._call_unless(("NoSuchKey",), lambda: self._s3.get_object(**at))):
            return False
        bodies = [first["Body"]]

        def piece_at(start: int) -> bytes:
            body = (
                bodies.pop()
                if bodies
                else self._s3.get_object(**at, Range=f"bytes={start}-", IfMatch=first["ETag"])["Body"]
            )
            piece = body.read(1 << 20)
            bodies.append(body)  # Not reached if it broke.
            return piece

        with path.open("wb") as file:
            while file.tell() < first["ContentLength"]:
                moved(file.write(self._call(partial(piece_at, file.tell()))))
        return True

    def _at(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + inside(key)}

    def _call_unless[T](self, codes: tuple[str, ...], request: Callable[[], T]) -> T | None:
        """None if the server answers with one of these errors."""

        def tolerant() -> T | None:
            try:
                return request()
            except exceptions.ClientError as error:
                if error.response["Error"]["Code"] not in codes:
                    raise
                return None

        return self._call(tolerant)

    def _call[T](self, request: Callable[[], T]) -> T:
        patience = max(self._patience, OUTAGE_SECONDS) if self._is_answering else self._patience
        failures: list[float] = []

        def is_out_of_patience(_: object) -> bool:
            failures.append(time.monotonic())  # Not from the call's start: a long request is tried again too.
            return failures[-1] - failures[0] >= patience

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_random_exponential(0.05, max=1),
            stop=is_out_of_patience,
            reraise=True,
        )
        try:
            answer = retrying(request)
        except _FAILURES as error:
            self._is_answering = False  # So that cleaning up does not wait as long again.
            cure = "Check that the bucket exists, AWS_ENDPOINT_URL and the AWS credentials and permissions"
            raise UnavailableError(f"{self.url} cannot be used: {str(error).rstrip('.')}. {cure}.") from error
        self._is_answering = True
        return answer


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, exceptions.ClientError):
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        # 409 is AWS's answer to two conditional writes at once.
        return status >= 500 or status in (408, 409, 429) or error.response["Error"]["Code"] == "RequestTimeout"
    return isinstance(error, _BROKEN_CONNECTION)
