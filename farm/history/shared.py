"""The bucket of a shared history. Every failure of S3 leaves here as a `FleetError`."""

import email.utils
import functools
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import IO, TYPE_CHECKING, TypeVar

from farm.history import layout
from farm.history.activity import RunActivity
from farm.history.layout import SharedRun
from farm.history.origin import RunFilter
from farm.parallel import fan_out
from farm.redaction import redact

if TYPE_CHECKING:
    from mypy_boto3_s3.type_defs import GetObjectOutputTypeDef

    from farm.cache.s3.bucket import Bucket

HEARTBEAT = 10.0
LAPSE = 60.0
"""A run that has not been written for so long has lost its controller."""
TIMEOUT = 4.0
AT_ONCE = 16
FRESH_FOR = 0.5
RUNS_KEPT = 256

Item = TypeVar("Item")
Result = TypeVar("Result")


class SharedHistory:
    """Reads and writes the objects of one shared history. Safe to share between threads."""

    def __init__(self, url: str, warn: Callable[[str], None]) -> None:
        self.url = url
        self._warn = warn
        self._known: dict[str, tuple[float, str, SharedRun]] = {}
        """By id: when it was read, its ETag and the run."""

    def run_ids(self, wanted: RunFilter, before: float | None = None, *, first: int = 50) -> Iterator[str]:
        """Newest first. They include every wanted run, and may include others."""
        bucket, prefix = self._bucket, self._key(layout.index_of(wanted))
        after, count = prefix + (layout.time_path(before) if before else ""), first
        while True:
            with bucket.explained():
                page = bucket.client.list_objects_v2(
                    Bucket=bucket.name, Prefix=prefix, StartAfter=after, MaxKeys=count
                )
            keys = [item["Key"] for item in page.get("Contents", ())]
            yield from map(layout.run_of_index_key, keys)
            if not (keys and page["IsTruncated"]):
                return
            after, count = keys[-1], min(1000, count * 4)

    def run(self, run_id: str, *, any_age: bool = False) -> SharedRun | None:
        if not layout.is_plain_name(run_id):
            return None
        read, etag, run = self._known.get(run_id, (0.0, "", None))
        if run and (any_age or time.monotonic() - read < FRESH_FOR):
            return run
        if not (answer := self._get(layout.run_key(run_id))):
            return None
        with self._bucket.explained():
            data = answer["Body"].read()
        try:
            run = run if run and etag == answer["ETag"] else SharedRun.decode(data)
            if run.record.id != run_id:
                raise ValueError("it is the record of another run")
        except (ValueError, OSError, EOFError, zlib.error):
            self._warn(f"warning: the record of run {run_id} in {self.url} is damaged, so it is left out.")
            return None
        etag = answer["ETag"]
        if run.controlled and _age(answer) > LAPSE:
            run = replace(run, controlled=False, now=RunActivity())
            etag = ""  # It may yet write the same again.
        if len(self._known) >= RUNS_KEPT:
            by_age = sorted(self._known.copy().items(), key=lambda pair: pair[1][0])
            self._known = dict(by_age[RUNS_KEPT // 2 :])
        self._known[run_id] = (time.monotonic(), etag, run)
        return run

    def runs(self, run_ids: Iterable[str]) -> list[SharedRun]:
        return [run for run in self.each(self.run, run_ids) if run]

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Does several requests at a time, and gives up the rest when one fails."""
        _ = self._bucket  # Or each thread would make a client.
        futures = fan_out(work, items, AT_ONCE)
        try:
            return [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()

    def read(self, key: str) -> bytes | None:
        blocks = self.stream(key)
        return None if blocks is None else b"".join(blocks)

    def stream(self, key: str) -> Iterator[bytes] | None:
        """None if there is no such object, as after a lifecycle rule has removed it."""

        def blocks(answer: "GetObjectOutputTypeDef") -> Iterator[bytes]:
            with self._bucket.explained(), answer["Body"]:
                yield from answer["Body"].iter_chunks(1 << 20)

        answer = self._get(key)
        return blocks(answer) if answer else None

    def write(self, key: str, data: bytes = b"") -> None:
        with self._bucket.explained():
            self._bucket.client.put_object(Bucket=self._bucket.name, Key=self._key(key), Body=data)

    def upload(self, key: str, file: IO[bytes]) -> None:
        with self._bucket.explained():
            self._bucket.client.upload_fileobj(file, self._bucket.name, self._key(key))

    def delete(self, key: str) -> None:
        with self._bucket.explained():
            self._bucket.client.delete_object(Bucket=self._bucket.name, Key=self._key(key))

    @functools.cached_property
    def _bucket(self) -> "Bucket":
        from farm.cache.s3.bucket import Bucket  # boto3 is slow to import, and most runs never need it.

        return Bucket(self.url, attempts=2, timeout=TIMEOUT)

    def _key(self, key: str) -> str:
        return f"{self._bucket.prefix}/{layout.VERSION}/{key}".removeprefix("/")

    def _get(self, key: str) -> "GetObjectOutputTypeDef | None":
        from farm.cache.s3.bucket import S3_ERRORS, error_code

        bucket = self._bucket
        try:
            return bucket.client.get_object(Bucket=bucket.name, Key=self._key(key))
        except S3_ERRORS as error:
            if error_code(error) == "NoSuchKey":
                return None
            raise bucket.explain(error) from error


def as_sentence(error: Exception) -> str:
    """For a warning. boto3 quotes the request's URL, with its long query and any login."""
    text = redact(str(error))
    return text if text.endswith(".") else f"{text}."


def _age(answer: "GetObjectOutputTypeDef") -> float:
    """By the bucket's clock alone, since the clocks of a writer and a reader may differ."""
    date = answer["ResponseMetadata"]["HTTPHeaders"].get("date")
    now = email.utils.parsedate_to_datetime(date).timestamp() if date else time.time()
    return now - answer["LastModified"].timestamp()
