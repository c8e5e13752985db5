"""A store under an S3 prefix, reached with the standard AWS settings."""

import shutil
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import boto3
import tenacity
import urllib3
from botocore import exceptions
from botocore.config import Config

from pctl.shared.errors import InputError, UnavailableError
from pctl.shared.store.base import Entry, Store, inside

if TYPE_CHECKING:
    from mypy_boto3_s3.type_defs import ObjectTypeDef


_ONE_REQUEST_BYTES = 16 << 20  # Below this, the threads of a multipart upload cost more than they save.
_CLOCK_SECONDS = 30  # How long a reading of the server's clock is carried forward by our own.
_BROKEN_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)


class S3Store(Store):
    def __init__(self, url: str, patience: float) -> None:
        """A call is tried again for `patience` seconds, to ride out a restart of the server."""
        self.url = url
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._patience = patience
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
        except ValueError as error:
            raise InputError(f"{error}. AWS_ENDPOINT_URL must start with http:// or https://.") from None

    def get(self, key: str) -> bytes | None:
        return self._call_unless("NoSuchKey", lambda: self._s3.get_object(**self._at(key))["Body"].read())

    def put(self, key: str, data: bytes) -> None:
        self._call(lambda: self._s3.put_object(**self._at(key), Body=data))

    def _put_if_absent(self, key: str, data: bytes) -> bool:
        at = self._at(key)
        return bool(
            self._call_unless("PreconditionFailed", lambda: self._s3.put_object(**at, Body=data, IfNoneMatch="*"))
        )

    def upload(self, key: str, path: Path) -> None:
        def in_parts() -> None:
            with path.open("rb") as file:
                self._s3.upload_fileobj(file, **self._at(key))

        if path.stat().st_size < _ONE_REQUEST_BYTES:
            self.put(key, path.read_bytes())
        else:
            self._call(in_parts)

    def download(self, key: str, path: Path) -> bool:
        return self._download(self._prefix + inside(key), path)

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

    def copy_to(self, folder: Path) -> Path:
        """Download the user's object at this URL, or every object below it, and give the copy's path."""
        name = self._prefix.rstrip("/")
        copy = folder / (Path(name).name.lstrip(".") or self._bucket)
        if name and self._download(name, copy):
            return copy
        keys = [found["Key"] for found in self._objects(self._prefix, "") if not found["Key"].endswith("/")]
        if not keys:
            raise InputError(f"{self.url} does not exist.")
        for key in keys:
            path = copy / key.removeprefix(self._prefix)
            if not path.resolve().is_relative_to(copy.resolve()):
                raise InputError(f"{self.url} holds the object {key!r}, whose name leads out of it. Rename that.")
            path.parent.mkdir(parents=True, exist_ok=True)
            self._download(key, path)
        return copy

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

    def _download(self, key: str, path: Path) -> bool:
        def stream() -> bool:
            body = self._s3.get_object(Bucket=self._bucket, Key=key)["Body"]
            with path.open("wb") as file:
                shutil.copyfileobj(body, file, 1 << 20)
            return True

        return bool(self._call_unless("NoSuchKey", stream))

    def _at(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + inside(key)}

    def _call_unless[T](self, code: str, request: Callable[[], T]) -> T | None:
        """None if the server answers with the error `code`."""

        def tolerant() -> T | None:
            try:
                return request()
            except exceptions.ClientError as error:
                if error.response["Error"]["Code"] != code:
                    raise
                return None

        return self._call(tolerant)

    def _call[T](self, request: Callable[[], T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_random_exponential(0.05, max=1),
            stop=tenacity.stop_after_delay(self._patience),
            reraise=True,
        )
        try:
            return retrying(request)
        except (exceptions.BotoCoreError, exceptions.ClientError, *_BROKEN_CONNECTION) as error:
            cure = "Check that the bucket exists, AWS_ENDPOINT_URL and the AWS credentials"
            raise UnavailableError(f"{self.url} cannot be used: {str(error).rstrip('.')}. {cure}.") from error


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, exceptions.ClientError):
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        # 409 is AWS's answer to two conditional writes at once.
        return status >= 500 or status in (408, 409, 429) or error.response["Error"]["Code"] == "RequestTimeout"
    return isinstance(error, _BROKEN_CONNECTION)
