import hashlib
import os
import random

import pytest

from farm import web
from farm.errors import FleetError
from farm.toolchains.downloads import Downloads
from tests.parts.loopback import free_port
from tests.parts.web import serve

DATA = random.Random(0).randbytes(10_000)
SHA256 = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(web, "PAUSES", (0, 0))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with serve(tmp_path / "site") as served:
        served.file = served.put("file", DATA)
        yield served


@pytest.fixture
def downloads(tmp_path):
    return Downloads(folder=tmp_path / "downloads")


def fetched(downloads, url, sha256=SHA256):
    return downloads.path(downloads.fetch(url, sha256)).read_bytes()


def test_a_connection_that_keeps_breaking_is_resumed_and_the_file_then_kept(site, downloads):
    site.cut_after = 2000
    assert fetched(downloads, site.file) == fetched(downloads, site.file) == DATA
    assert [asked for _, asked in site.requests] == [
        None,
        *(f"bytes={n}-" for n in range(2000, 10_000, 2000)),
    ]


def test_a_later_run_goes_on_where_a_failed_one_stopped(site, downloads):
    site.cut_after, site.resumes = 4000, False
    with pytest.raises(FleetError, match="6000 bytes to go"):
        fetched(downloads, site.file)
    site.cut_after, site.resumes = None, True
    assert fetched(downloads, site.file) == DATA
    assert site.requests[-1][1] == "bytes=4000-"


@pytest.mark.parametrize("left", [b"wrong", DATA + b"too long"], ids=["wrong", "too long"])
def test_a_bad_partial_file_is_started_again(site, downloads, left):
    downloads.at("partial", SHA256).write_bytes(left)
    assert fetched(downloads, site.file) == DATA


def test_a_proxy_from_the_environment_is_used(site, downloads, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url)
    url = f"http://127.0.0.1:{free_port()}/file"
    assert fetched(downloads, url) == DATA
    assert site.requests == [(url, None)]


def test_the_longest_rewrite_is_used(site, tmp_path):
    rewrites = {f"{site.url}/old/": f"{site.url}/wrong/", f"{site.url}/old/files/": f"{site.url}/"}
    assert fetched(Downloads(rewrites, tmp_path), f"{site.url}/old/files/file") == DATA


def test_a_login_comes_from_the_url_or_netrc_and_stays_out_of_errors(site, downloads, tmp_path, monkeypatch):
    site.login = b"me:p@ss"
    assert fetched(downloads, site.file.replace("//", "//me:p%40ss@"), None) == DATA
    with pytest.raises(FleetError, match="401") as failure:
        fetched(downloads, site.file.replace("//", "//me:secret@") + "?token=secret", None)
    assert "secret" not in str(failure.value)
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password p@ss\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert fetched(downloads, site.file, None) == DATA


def test_a_checksum_from_a_manifest_cannot_name_another_file(site, downloads):
    with pytest.raises(FleetError, match="not a SHA-256"):
        downloads.fetch(site.file, "../../elsewhere")
