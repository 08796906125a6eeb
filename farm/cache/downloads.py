"""Archives that the cache downloads for the fleet: once, from allowed hosts, and with the right checksum.

A download is kept as an action result with one output, so it is evicted, promised and sent to S3 like one.
"""

import asyncio
import base64
import contextlib
import hashlib
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

from farm import web
from farm.cache.action_cache import ActionCache
from farm.cache.content import Content, Staging
from farm.cache.flights import Flights
from farm.cache.names import Digest
from farm.cache.refusals import Forbidden, Invalid, Missing, Refused, TimedOut, Unavailable, WrongChecksum
from farm.cache.results import from_wire, to_wire
from farm.cache.store import CacheStore
from farm.cache.traffic import Traffic
from farm.cache.wire import cache_pb2 as pb
from farm.errors import BadInput

_ALGORITHMS = ("sha512", "sha384", "sha256", "sha1")
_PATTERN = re.compile(r"(\*\.)?([a-z0-9_][a-z0-9_.-]*|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?")
_SILENCE_SECONDS = 30
_REFUSALS = {401: Forbidden, 403: Forbidden, 404: Missing, 410: Missing}


@dataclass(frozen=True)
class Checksum:
    """The hash that a download must have."""

    algorithm: str
    value: bytes

    @classmethod
    def from_sri(cls, text: str) -> "Checksum":
        """The strongest one in a Subresource Integrity string such as `sha256-BASE64`."""
        offered = dict(word.partition("-")[::2] for word in text.split())
        for algorithm in _ALGORITHMS:
            with contextlib.suppress(KeyError, ValueError):
                value = base64.b64decode(offered[algorithm], validate=True)
                if len(value) == hashlib.new(algorithm).digest_size:
                    return cls(algorithm, value)
        raise Invalid(f"{text[:200]!r} is not a checksum of the form sha256-BASE64")

    def __str__(self) -> str:
        return f"{self.algorithm}-{base64.b64encode(self.value).decode()}"


@dataclass(frozen=True, kw_only=True)
class WantedArchive:
    """An archive that a client asks for, and the places that have it."""

    key: str
    sources: list[tuple[str, dict[str, str]]]  # Each URL, with its headers.
    checksum: Checksum | None
    fetched_after: float
    seconds: float


class AllowedHosts:
    """Admits only hosts that match `HOST` or `*.DOMAIN`, on any port unless `:PORT` follows."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = []
        for pattern in patterns:
            if not (match := _PATTERN.fullmatch(pattern.strip().lower())):
                remedy = "Give a name such as github.com, *.githubusercontent.com or mirror.example.com:8443."
                raise BadInput(f"{pattern!r} is not a host", place="--allow-download-host", remedy=remedy)
            self._patterns.append((bool(match[1]), match[2].strip("[]"), match[3] and int(match[3])))

    def check(self, url: str) -> None:
        # Nothing unusual may stand before the path, so that we and urllib3 agree on which host is meant.
        if not re.match(r"https?://[A-Za-z0-9_.:\[\]-]+(?:[/?#]|\Z)", url):
            raise Forbidden("the cache downloads only http and https URLs with no user name in them")
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        for is_domain, name, only_port in self._patterns:
            if (host.endswith(f".{name}") if is_domain else host == name) and only_port in (None, port):
                return
        raise Forbidden(f"the cache may not download from {parts.netloc}; --allow-download-host permits it")


@dataclass
class Downloader:
    """Finds archives in the cache, and downloads the others once for all who ask."""

    store: CacheStore
    actions: ActionCache
    allowed: AllowedHosts
    new_staging: Callable[[], Staging]
    traffic: Traffic
    _running: Flights[tuple[str, Digest]] = field(default_factory=Flights)

    async def get(self, wanted: WantedArchive, *, may_add: bool) -> tuple[str, Digest]:
        """The URL that had the archive, and its blob."""
        urls = [url for url, _ in wanted.sources]
        try:
            if stored := await self.actions.find(wanted.key):
                record = pb.ActionResult.FromString(stored)
                if float(record.stdout_raw) >= wanted.fetched_after:
                    self.traffic.downloads["hit"] += 1
                    return urls[0], from_wire(record.output_files[0].digest)
            if not may_add:
                raise Forbidden("the cache does not have this archive, and a read-only token cannot add it")
            fetched = await self._running.join((wanted.key, *urls), partial(self._add, wanted))
        except Refused:
            self.traffic.downloads["failed"] += 1
            raise
        self.traffic.downloads["fetched"] += 1
        return fetched

    async def _add(self, wanted: WantedArchive) -> tuple[str, Digest]:
        deadline, cancelled = time.monotonic() + wanted.seconds, threading.Event()
        fetch = partial(_download, wanted.checksum, self.allowed, deadline, cancelled)
        failures: list[Refused] = []
        for url, headers in wanted.sources:
            try:
                digest, content = await asyncio.to_thread(fetch, url, headers, self.new_staging())
            except Refused as refusal:
                failures.append(refusal)
                continue
            except asyncio.CancelledError:
                cancelled.set()  # The server is stopping, and would wait for the thread.
                raise
            await self.store.put(digest.hash, content)
            file = pb.OutputFile(digest=to_wire(digest))
            record = pb.ActionResult(output_files=[file], stdout_raw=str(time.time()).encode())
            await self.store.put(wanted.key, Content.of(record.SerializeToString()))
            await self.store.missing([digest], promise=True)
            return url, digest
        raise type(failures[-1])("; ".join(map(str, failures)))


def _download(
    checksum: Checksum | None,
    allowed: AllowedHosts,
    deadline: float,
    cancelled: threading.Event,
    url: str,
    headers: Mapping[str, str],
    staging: Staging,
) -> tuple[Digest, Content]:
    """Blocks. `deadline` is on the monotonic clock."""
    shown = re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)[:300]  # Without the parts that carry secrets.
    hasher = hashlib.new(checksum.algorithm if checksum else "sha256")
    patience = min(_SILENCE_SECONDS, max(deadline - time.monotonic(), 0.01))
    try:
        with web.opened(url, {"User-Agent": "farm-cache", **headers}, patience, allowed.check) as body:
            for data in body.blocks:
                if time.monotonic() > deadline or cancelled.is_set():
                    raise TimedOut(f"{shown}: the download took too long")
                staging.write(data)
                hasher.update(data)
    except web.ServerSilent as error:
        raise TimedOut(f"{shown}: the download took too long") from error
    except web.MalformedUrl as error:
        raise Invalid(f"{shown}: the URL or one of its headers is malformed") from error
    except web.DownloadFailed as error:
        kind = _REFUSALS.get(error.status or 0, Unavailable)
        raise kind(f"{shown}: {f'HTTP {error.status}' if error.status else error.cause}") from error
    except OSError as error:
        raise Unavailable(f"{shown}: {error.strerror}") from error
    if checksum and hasher.digest() != checksum.value:
        found = Checksum(checksum.algorithm, hasher.digest())
        raise WrongChecksum(f"{shown}: its checksum is {found}, not {checksum}")
    return staging.finish()
