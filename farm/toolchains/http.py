"""Fetching one URL. Proxies and certificate authorities come from the environment."""

import base64
import contextlib
import http.client
import netrc
import os
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from farm.errors import FleetError
from farm.redaction import redact_url, split_login
from farm.toolchains.downloads import NotFound

T = TypeVar("T")

BLOCK = 1 << 20
TIMEOUT = 180
"""Seconds of silence. A caching proxy may fetch a whole archive before it sends a byte."""
PAUSES = (0.1, 0.5, 2)
"""Before each new attempt. One that brought some bytes does not count."""


def read(url: str, limit: int) -> bytes:
    def attempt() -> bytes:
        with _open(url, 0) as response:
            data: bytes = response.read(limit + 1)
            if len(data) > limit:
                raise FleetError(
                    f"it is larger than {limit} bytes, so not what was asked for", place=redact_url(url)
                )
            _check_complete(response)
        return data

    return _retried(url, attempt, lambda: 0)


def size(url: str) -> int:
    """Reads only the answer's headers, since some mirrors refuse HEAD. 0 if they do not tell."""

    def attempt() -> int:
        with _open(url, 0) as response:
            return int(response.headers.get("Content-Length") or 0)

    return _retried(url, attempt, lambda: 0)


def download(url: str, partial: Path, count: Callable[[int], None]) -> None:
    """Completes `partial`, from where it ends if the server can do that."""

    def size() -> int:
        return partial.stat().st_size if partial.exists() else 0

    def attempt() -> None:
        try:
            response = _open(url, size())
        except urllib.error.HTTPError as error:
            if error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise
            response = _open(url, 0)
        mode = "ab" if response.status == http.HTTPStatus.PARTIAL_CONTENT else "wb"
        with response, partial.open(mode) as file:
            while block := response.read1(BLOCK):
                file.write(block)
                count(len(block))
            _check_complete(response)

    _retried(url, attempt, size)


def _check_complete(response: Any) -> None:
    if missing := getattr(response, "length", None):
        raise ConnectionError(f"the connection closed with {missing} bytes to go")


def _retried(url: str, attempt: Callable[[], T], size: Callable[[], int]) -> T:
    failures, furthest = 0, size()
    while True:
        try:
            return attempt()
        except urllib.error.HTTPError as error:
            cause, passing = f"the server answered {error.code} {error.reason}", error.code in (408, 429)
            if error.code in (404, 410):
                raise NotFound(cause, place=redact_url(url)) from None
            passing = passing or error.code >= 500
        except urllib.error.URLError as error:
            if isinstance(error.reason, FileNotFoundError):
                raise NotFound("there is no such file", place=redact_url(url)) from None
            cause, passing = str(error.reason), isinstance(error.reason, ConnectionResetError)
        except (ValueError, http.client.InvalidURL):
            cause, passing = "it is not a valid URL", False
        except (http.client.HTTPException, ConnectionError, TimeoutError, ssl.SSLError) as error:
            cause, passing = str(error) or type(error).__name__, True
        if size() > furthest:
            failures, furthest = 0, size()
        if not passing or failures == len(PAUSES):
            raise FleetError(f"could not be downloaded: {cause}", place=redact_url(url))
        time.sleep(PAUSES[failures])
        failures += 1


def _open(url: str, start: int) -> Any:
    bare, typed_login = split_login(url)
    parts = urllib.parse.urlsplit(bare)
    parts = parts._replace(path=parts.path.replace(" ", "%20"))
    request = urllib.request.Request(parts.geturl(), headers={"User-Agent": "farm"})
    if start:
        request.add_header("Range", f"bytes={start}-")
    if login := _login(typed_login, parts.hostname):
        # Not passed on when the server redirects, as it may to another host.
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(login.encode()).decode())
    return urllib.request.build_opener().open(request, timeout=TIMEOUT)


def _login(typed: str, host: str | None) -> str | None:
    if typed:
        return urllib.parse.unquote(typed if ":" in typed else f"{typed}:")
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if entry := netrc.netrc(os.environ.get("NETRC")).hosts.get(host or ""):
            return f"{entry[0]}:{entry[2]}"
    return None
