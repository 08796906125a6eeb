"""The cache's layout in a bucket, and blocking calls on it. Safe to use from many threads.

PREFIX/v1/blobs/ab/HASH     a blob's bytes
PREFIX/v1/results/ab/HASH   the SHA-256 of an encoded ActionResult (32 bytes), then that result

An object's date is its last use, to within `S3_RENEWAL_SECONDS`: servers copy what they use onto itself.
"""

import contextlib
import functools
import hashlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from botocore.exceptions import ClientError

from farm.cache.content import CHUNK, Content
from farm.cache.limits import GIB, MAX_MESSAGE
from farm.cache.names import is_result
from farm.cache.refusals import Damaged
from farm.cache.s3.bucket import S3_ERRORS, Bucket, error_code

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import CompletedPartTypeDef, GetObjectOutputTypeDef

_CHUNKS_PER_PART = 8
_MAX_SINGLE_COPY = 5 * GIB


class StoredObject(NamedTuple):
    """What S3 says about one of the cache's objects."""

    key: str
    size: int
    date: float


class Objects:
    """Reads and writes the cache's blobs and results in a bucket, by their keys."""

    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        self.root = f"{bucket.prefix}/v1".lstrip("/")
        self._client = bucket.client
        # Shared by all large uploads, which bounds the parts in memory.
        self._parts = ThreadPoolExecutor(4)

    @functools.cached_property
    def _patient_client(self) -> "S3Client":
        """S3 is silent while it copies a large object, which a lookup's client would take for an outage."""
        return Bucket(self.bucket.url, attempts=2, timeout=300).client

    def name(self, key: str) -> str:
        kind, hash_ = ("results", key[1:]) if is_result(key) else ("blobs", key)
        return f"{self.root}/{kind}/{hash_[:2]}/{hash_}"

    def check(self) -> None:
        """Raises unless these keys may list and write. Without the first, S3 calls every miss a 403."""
        self._client.list_objects_v2(Bucket=self.bucket.name, Prefix=f"{self.root}/format", MaxKeys=1)
        self._client.put_object(Bucket=self.bucket.name, Key=f"{self.root}/format", Body=b"farm-cache 1\n")

    def head(self, key: str) -> StoredObject | None:
        with _unless_absent():
            reply = self._client.head_object(Bucket=self.bucket.name, Key=self.name(key))
            return StoredObject(key, reply["ContentLength"], reply["LastModified"].timestamp())
        return None

    def get(self, key: str) -> "GetObjectOutputTypeDef | None":
        with _unless_absent():
            return self._client.get_object(Bucket=self.bucket.name, Key=self.name(key))
        return None

    def get_result(self, key: str) -> tuple[bytes, float] | None:
        """The encoded result and its date."""
        if (reply := self.get(key)) is None:
            return None
        with contextlib.closing(reply["Body"]) as body:
            data = body.read() if reply["ContentLength"] <= 32 + MAX_MESSAGE else b""
        if hashlib.sha256(data[32:]).digest() != data[:32]:
            raise Damaged(f"{self.name(key)} is damaged in S3")
        return data[32:], reply["LastModified"].timestamp()

    def put_result(self, key: str, result: bytes) -> None:
        body = hashlib.sha256(result).digest() + result
        self._client.put_object(Bucket=self.bucket.name, Key=self.name(key), Body=body)

    def put_blob(self, key: str, content: Content, on_part: Callable[[], None]) -> None:
        if content.size <= _CHUNKS_PER_PART * CHUNK:
            self._client.put_object(Bucket=self.bucket.name, Key=self.name(key), Body=content.read())
            return
        bucket, name = self.bucket.name, self.name(key)
        upload = self._client.create_multipart_upload(Bucket=bucket, Key=name)["UploadId"]
        chunks = range(content.chunk_count())

        def send(first: int) -> "CompletedPartTypeDef":
            number = first // _CHUNKS_PER_PART + 1
            body = b"".join(map(content.chunk, chunks[first : first + _CHUNKS_PER_PART]))
            reply = self._client.upload_part(
                Bucket=bucket, Key=name, UploadId=upload, PartNumber=number, Body=body
            )
            on_part()
            return {"PartNumber": number, "ETag": reply["ETag"]}

        try:
            parts = list(self._parts.map(send, chunks[::_CHUNKS_PER_PART]))
            self._client.complete_multipart_upload(
                Bucket=bucket, Key=name, UploadId=upload, MultipartUpload={"Parts": parts}
            )
        except Exception:
            with contextlib.suppress(*S3_ERRORS):
                self._client.abort_multipart_upload(Bucket=bucket, Key=name, UploadId=upload)
            raise

    def renew(self, key: str, size: int) -> bool:
        """Sets the object's date to now, without moving its bytes. False if it is gone."""
        bucket, name = self.bucket.name, self.name(key)
        with _unless_absent():
            if size > _MAX_SINGLE_COPY:
                self._patient_client.copy({"Bucket": bucket, "Key": name}, bucket, name)
            else:
                self._patient_client.copy_object(
                    Bucket=bucket,
                    Key=name,
                    CopySource={"Bucket": bucket, "Key": name},
                    MetadataDirective="REPLACE",
                )
            return True
        return False

    def delete(self, key: str) -> None:
        self._client.delete_object(Bucket=self.bucket.name, Key=self.name(key))

    def listing(self) -> Iterator[StoredObject]:
        """Results, then blobs. Objects that the cache did not name are left out."""
        for kind, mark in (("results", "r"), ("blobs", "")):
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.bucket.name, Prefix=f"{self.root}/{kind}/"):
                for item in page.get("Contents", []):
                    key = mark + item["Key"][-64:]
                    if self.name(key) == item["Key"]:
                        yield StoredObject(key, item["Size"], item["LastModified"].timestamp())

    def abort_uploads(self, older_than: float) -> None:
        """A killed server leaves its multipart uploads behind, and they are billed."""
        pages = self._client.get_paginator("list_multipart_uploads")
        for page in pages.paginate(Bucket=self.bucket.name, Prefix=f"{self.root}/blobs/"):
            for upload in page.get("Uploads", []):
                if upload["Initiated"].timestamp() < time.time() - older_than:
                    self._client.abort_multipart_upload(
                        Bucket=self.bucket.name, Key=upload["Key"], UploadId=upload["UploadId"]
                    )


@contextlib.contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error_code(error) not in ("404", "NoSuchKey"):
            raise
