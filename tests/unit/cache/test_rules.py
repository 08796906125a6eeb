"""The decisions that need no server: exposure, tokens, allowed hosts and what gc may take."""

import base64
import math
from pathlib import Path

import pytest

from farm.cache.access import Right, Tokens, check_exposure, read_tokens
from farm.cache.downloads import AllowedHosts
from farm.cache.refusals import Forbidden, Unauthenticated
from farm.cache.s3.upkeep import cutoff
from farm.cache.settings import Address, Settings, Tls
from farm.errors import BadInput

DAY = 86400
TLS = Tls(certificate=Path("cert"), key=Path("key"))


def settings(listen, **more):
    return Settings(listen=Address.parse(listen), folder=Path("unused"), **more)


@pytest.mark.parametrize("listen", ["0.0.0.0:1", ":1", "[::]:1"])
@pytest.mark.parametrize("protection", [{}, {"tls": TLS}, {"write_tokens": ("t",)}])
def test_beyond_loopback_needs_both_tls_and_known_clients(listen, protection):
    with pytest.raises(BadInput, match="beyond loopback"):
        check_exposure(settings(listen, **protection))
    check_exposure(settings(listen, allow_insecure=True, **protection))
    check_exposure(settings(listen, tls=TLS, read_tokens=("t",)))
    check_exposure(settings("127.0.0.1:1", **protection))


def test_a_host_that_cannot_be_resolved_is_blamed_on_its_own_flag():
    with pytest.raises(BadInput, match="cannot resolve") as raised:
        check_exposure(settings("127.0.0.1:1", http_listen=Address("a..b", 1)))
    assert raised.value.place == "--http-listen"


def test_over_http_a_token_may_come_as_a_password():
    tokens = Tokens(write=["one"], read=["two"])
    assert tokens.right_over_http("Bearer one") is Right.WRITE
    assert tokens.right_over_http(f"Basic {base64.b64encode(b'anyone:two').decode()}") is Right.READ
    for wrong in ("", "Basic one", "Basic é", f"Basic {base64.b64encode(b'one:').decode()}"):
        with pytest.raises(Unauthenticated):
            tokens.right_over_http(wrong)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_token_files_read_the_same_however_they_were_typed(tmp_path, encoding):
    (tmp_path / "tokens").write_bytes("# CI\r\none \r\n\r\n  two".encode(encoding))
    assert read_tokens(tmp_path / "tokens") == ("one", "two")


def test_a_bad_token_is_reported_by_line_and_not_shown(tmp_path):
    (tmp_path / "tokens").write_text("one\nBearer secret\n")
    with pytest.raises(BadInput, match="tokens:2") as raised:
        read_tokens(tmp_path / "tokens")
    assert "secret" not in str(raised.value)


ALLOWED = AllowedHosts(["Example.com", "*.cdn.example", "mirror.example:8443"])


@pytest.mark.parametrize(
    "url", ["https://EXAMPLE.com/a", "http://a.b.cdn.example", "https://mirror.example:8443/"]
)
def test_hosts_are_allowed_by_name_domain_and_port(url):
    ALLOWED.check(url)


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com.other.example/",
        "https://www.example.com/",
        "https://notcdn.example/",
        "https://mirror.example/",
        "https://example.com@other.example/",
        "ftp://example.com/",
    ],
)
def test_lookalike_urls_are_not_allowed(url):
    with pytest.raises(Forbidden):
        ALLOWED.check(url)


@pytest.mark.parametrize(
    ("max_size", "unused_for", "expected"),
    [
        (300, None, -math.inf),
        (299, None, DAY + 1),
        (None, 6 * DAY, 4 * DAY),
        (100, 6 * DAY, 5 * DAY + 1),
        (0, 0, 9 * DAY),
    ],
)
def test_gc_takes_the_oldest_and_never_the_last_day(max_size, unused_for, expected):
    sizes = {DAY: 100, 5 * DAY: 100, 10 * DAY: 100}
    assert cutoff(sizes, 10 * DAY, max_size=max_size, unused_for=unused_for) == expected
