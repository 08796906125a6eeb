"""Fetches URLs, for all of farm. Proxies and certificate authorities come from the environment."""

import contextlib
import functools
import netrc
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import unquote, urljoin, urlsplit

from farm.errors import FleetError
from farm.redaction import redact_url, split_login

if TYPE_CHECKING:  # Importing it would slow the start of every command.
    import urllib3

T = TypeVar("T")

BLOCK = 1 << 20
MOST_REDIRECTS = 10
TIMEOUT = 180
"""Seconds of silence. A caching proxy may fetch a whole archive before it sends a byte."""
PAUSES = (0.1, 0.5, 2)
"""Seconds before each new attempt. One that brought some bytes does not count."""


class DownloadFailed(FleetError):
    """A URL, which is the error's place, could not be fetched."""

    status: int | None = None
    """The server's answer, if it gave one."""
    may_pass = False
    """Whether another attempt could do better."""


class NotFound(DownloadFailed):
    """The server answered, and does not have the file."""


class ServerSilent(DownloadFailed):
    """The server sent nothing for too long."""


class MalformedUrl(DownloadFailed):
    """The URL or one of its headers cannot be sent."""


class Body(NamedTuple):
    """What a server sends for a URL."""

    blocks: Iterator[bytes]
    size: int
    """0 if the server does not tell."""
    is_rest: bool = False
    """It begins where the `Range` header asked."""


@contextlib.contextmanager
def opened(
    url: str,
    headers: Mapping[str, str],
    timeout: float = TIMEOUT,
    check: Callable[[str], object] = lambda url: None,
) -> Iterator[Body]:
    """Makes one attempt. `check` sees each URL before it is asked for, those of redirects included."""
    with contextlib.ExitStack() as stack:
        with _explained(url):
            check(url)
            if url.startswith("file:"):
                path = Path(unquote(urlsplit(url).path))
                file = stack.enter_context(path.open("rb"))
                body = Body(iter(functools.partial(file.read, BLOCK), b""), path.stat().st_size)
            else:
                body = _open_http(url, headers, timeout, check, stack)
        # Only reading is explained, so that a full disk under the caller stays an OSError.
        yield body._replace(blocks=_read_explained(url, body.blocks))


def read(url: str, limit: int) -> bytes:
    """A small document."""

    def take(body: Body) -> bytes:
        data = bytearray()
        for block in body.blocks:
            data += block
            if len(data) > limit:
                cause = f"it is larger than {limit} bytes, so not what was asked for"
                raise FleetError(cause, place=redact_url(url))
        return bytes(data)

    return _retried(url, take)


def size(url: str) -> int:
    """Reads only the answer's headers, since some mirrors refuse HEAD."""
    return _retried(url, lambda body: body.size)


def download(url: str, partial: Path, count: Callable[[int], None]) -> None:
    """Completes `partial`, from where it ends if the server can do that."""

    def take(body: Body) -> None:
        with partial.open("ab" if body.is_rest else "wb") as file:
            for block in body.blocks:
                file.write(block)
                count(len(block))

    _retried(url, take, lambda: partial.stat().st_size if partial.exists() else 0)


def _retried(url: str, take: Callable[[Body], T], received: Callable[[], int] = lambda: 0) -> T:
    url, login = split_login(url)
    failures, furthest = 0, received()
    start = furthest
    while True:
        headers = _authorization(url, login) | ({"Range": f"bytes={start}-"} if start else {})
        try:
            with opened(url, headers) as body:
                return take(body)
        except DownloadFailed as error:
            if error.status == 416 and start:  # More has come than the file holds.
                start = 0
                continue
            start = received()
            if start > furthest:
                failures, furthest = 0, start
            if not error.may_pass or failures == len(PAUSES):
                raise
        time.sleep(PAUSES[failures])
        failures += 1


def _authorization(url: str, login: str) -> dict[str, str]:
    import urllib3

    login = login and unquote(login if ":" in login else f"{login}:")
    with contextlib.suppress(OSError, ValueError, netrc.NetrcParseError):
        if not login and (
            entry := netrc.netrc(os.environ.get("NETRC")).hosts.get(urlsplit(url).hostname or "")
        ):
            login = f"{entry[0]}:{entry[2]}"
    return urllib3.make_headers(basic_auth=login.encode().decode("latin-1") or None)


def _open_http(
    url: str,
    headers: Mapping[str, str],
    timeout: float,
    check: Callable[[str], object],
    stack: contextlib.ExitStack,
) -> Body:
    asked = url
    for _ in range(MOST_REDIRECTS + 1):
        response = stack.enter_context(_pool_for(asked)).request(
            "GET",
            asked,
            headers={"User-Agent": "farm", **headers},
            timeout=timeout,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        stack.callback(response.close)
        if not (location := response.get_redirect_location()):
            break
        asked = urljoin(asked, location)
        check(asked)
        # The others may hold a login, and this may be another host.
        headers = {name: value for name, value in headers.items() if name == "Range"}
    if response.status < 300:
        # As they were sent: some servers call a .tar.gz file gzip-encoded, and its checksum is of the file.
        blocks = iter(functools.partial(response.read1, BLOCK, decode_content=False), b"")
        return Body(blocks, response.length_remaining or 0, response.status == 206)
    said = f"the server answered {response.status} {response.reason}"
    error = _failure(NotFound if response.status in (404, 410) else DownloadFailed, said, url)
    error.status, error.may_pass = response.status, response.status in (408, 429) or response.status >= 500
    raise error


def _pool_for(url: str) -> "urllib3.PoolManager":
    from urllib.request import getproxies, proxy_bypass

    import urllib3

    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return urllib3.PoolManager()
    proxy, login = split_login(proxy if "://" in proxy else f"http://{proxy}")
    return urllib3.ProxyManager(
        proxy, proxy_headers=urllib3.make_headers(proxy_basic_auth=unquote(login) or None)
    )


def _read_explained(url: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    with _explained(url):
        yield from blocks


@contextlib.contextmanager
def _explained(url: str) -> Iterator[None]:
    from urllib3 import exceptions

    try:
        yield
    except FileNotFoundError:
        raise _failure(NotFound, "there is no such file", url) from None
    except ValueError:
        raise _failure(MalformedUrl, "it is not a valid URL", url) from None
    except (exceptions.HTTPError, OSError) as error:
        # urllib3's own words name the whole URL, which may hold a secret.
        root: BaseException = error
        while isinstance(root, exceptions.HTTPError) and (inner := root.__cause__ or root.__context__):
            root = inner
        said = str(root) or type(root).__name__
        if isinstance(root, exceptions.IncompleteRead):
            said = f"the connection closed with {root.expected} bytes to go"
        failure = _failure(ServerSilent if isinstance(root, TimeoutError) else DownloadFailed, said, url)
        # A ValueError here is a certificate that was refused.
        broke = isinstance(
            error, (exceptions.ProtocolError, exceptions.ReadTimeoutError, exceptions.SSLError)
        )
        failure.may_pass = broke and not isinstance(root, ValueError)
        raise failure from None


def _failure(kind: type[DownloadFailed], said: str, url: str) -> DownloadFailed:
    return kind(said if kind is NotFound else f"could not be downloaded: {said}", place=redact_url(url))
