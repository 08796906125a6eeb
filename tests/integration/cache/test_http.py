"""The HTTP protocol, with the real clients that speak it."""

import contextlib
import hashlib
import os
import ssl
import subprocess
import time

import pytest
import urllib3

from tests.parts import conda
from tests.parts.cache_client import Client, result_of
from tests.parts.cache_project import project
from tests.parts.cache_server import cache_server, farm_cache
from tests.parts.loopback import free_port
from tests.parts.tls import certificate


@contextlib.contextmanager
def http_server(folder, *flags, **options):
    address = f"127.0.0.1:{free_port()}"
    with cache_server(folder, f"--http-listen={address}", *flags, **options) as server:
        server.http = address
        yield server


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "write").write_text("writer\n")
    (folder / "read").write_text("reader\n")
    flags = ["--token-file", folder / "write", "--read-token-file", folder / "read"]
    with http_server(folder / "cache", *flags) as server:
        yield server


def ask(server, method, path, body=None, token="writer"):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return urllib3.request(method, f"http://{server.http}/{path}", body=body, headers=headers, retries=False)


def cas(data):
    return f"cas/{hashlib.sha256(data).hexdigest()}"


def test_bazel_shares_its_results_between_http_and_grpc(guarded, tmp_path):
    over_http = [f"--remote_cache=http://bazel:writer@{guarded.http}"]
    over_grpc = [f"--remote_cache=grpc://{guarded.address}", "--remote_header=authorization=Bearer reader"]
    with project(tmp_path, "7.7.1", 6) as built:
        assert built.build(*over_http) == (6, 0)
        outputs = built.outputs()
        for flags in (over_http, over_grpc):
            built.bazel("clean")
            assert built.build(*flags) == (0, 6)
            assert built.outputs() == outputs


@pytest.mark.parametrize("layout", ["subdirs", "flat", "bazel", "sccache"])
def test_ccache_and_sccache_get_their_compiles_back(guarded, tmp_path, layout):
    programs = conda.install("ccache", "sccache") / "bin"
    (tmp_path / "a.c").write_text(f'const char *name = "{layout}";\n')
    env = os.environ | {
        "CCACHE_DIR": str(tmp_path / "local"),
        "CCACHE_REMOTE_ONLY": "1",
        "CCACHE_REMOTE_STORAGE": f"http://{guarded.http}/ccache|layout={layout}|bearer-token=writer",
        "SCCACHE_WEBDAV_ENDPOINT": f"http://{guarded.http}/sccache",
        "SCCACHE_WEBDAV_TOKEN": "writer",
        "SCCACHE_SERVER_PORT": str(free_port()),
        "SCCACHE_IDLE_TIMEOUT": "30",
    }

    def run(*words):
        program = programs / ("sccache" if layout == "sccache" else "ccache")
        return subprocess.check_output([program, *words], cwd=tmp_path, env=env, text=True)

    objects = []
    for _ in range(2):
        run("/usr/bin/gcc", "-c", "a.c", "-o", "a.o")
        objects.append((tmp_path / "a.o").read_bytes())
        (tmp_path / "a.o").unlink()
        while layout == "sccache" and '"cache_writes":0' in run("--show-stats", "--stats-format=json"):
            assert '"cache_write_errors":0' in run("--show-stats", "--stats-format=json")
            time.sleep(0.05)
    if layout == "sccache":
        assert "Cache hits 1" in " ".join(run("--stop-server").split())
    else:
        assert "remote_storage_hit\t1" in run("--print-stats")
    assert objects[0] == objects[1]


def test_the_same_tokens_decide_who_reads_and_who_writes(guarded):
    assert ask(guarded, "PUT", cas(b"kept"), b"kept").status == 200
    assert ask(guarded, "GET", cas(b"kept"), token="reader").data == b"kept"
    for path in (cas(b"other"), "ac/" + "0" * 64, "entry"):
        assert ask(guarded, "PUT", path, b"other", token="reader").status == 403
        assert ask(guarded, "GET", path).status == 404
    assert {ask(guarded, "GET", cas(b"kept"), token=token).status for token in ("", "wrong")} == {401}
    assert "writer" not in guarded.log.read_text()


def test_a_blob_is_checked_and_a_result_is_a_hit_only_with_its_blobs(guarded):
    large, action = os.urandom(5 << 20), "ac/" + "1" * 64
    assert ask(guarded, "PUT", cas(b"one thing"), b"another").status == 400
    blob = Client(guarded.address, token="writer").put(b"there")
    absent = type(blob)(hash=cas(large)[4:], size_bytes=len(large))
    result = result_of(blob, absent).SerializeToString()
    assert ask(guarded, "PUT", action, result).status == 200
    assert ask(guarded, "GET", action).status == 404
    assert ask(guarded, "PUT", cas(large), large).status == 200
    assert (ask(guarded, "GET", action).data, ask(guarded, "GET", cas(large)).data) == (result, large)
    assert ask(guarded, "HEAD", cas(large)).headers["Content-Length"] == str(len(large))
    assert ask(guarded, "GET", f"elsewhere/{action}").status == 404
    assert (ask(guarded, "GET", cas(b"")).status, ask(guarded, "DELETE", action).status) == (200, 405)


@pytest.mark.parametrize("data", [b"", b"text", bytes(range(256)) * 1000])
def test_any_bytes_come_back_from_any_path(guarded, data):
    for path in ("a/../b%00%ff c", "ac/" + hashlib.sha256(data + b"!").hexdigest()):
        assert ask(guarded, "PUT", path, data).status == 200
        answer = ask(guarded, "GET", path)
        assert (answer.status, answer.data) == (200, data)


def test_entries_reach_another_server_through_s3(s3, tmp_path):
    entries = {cas(b"blob"): b"blob", "named/entry": b"anything"}
    with http_server(tmp_path / "first", "--s3", s3.url, env=s3.env) as server:
        assert [ask(server, "PUT", *it).status for it in entries.items()] == [200, 200]
        assert server.stop() == 0
    with http_server(tmp_path / "second", "--s3", s3.url, env=s3.env) as server:
        assert {path: ask(server, "GET", path).data for path in entries} == entries


def test_beyond_loopback_it_wants_tls_and_a_client_ca_holds_for_it_too(tmp_path):
    refused = farm_cache("serve", "--listen=127.0.0.1:0", "--http-listen=0.0.0.0:1", "--dir", tmp_path / "a")
    assert (refused.returncode, "TLS" in refused.stderr) == (2, True)
    (cert, key), known = (certificate(tmp_path, name) for name in ("server", "known"))
    with http_server(tmp_path / "b", "--tls-cert", cert, "--tls-key", key, "--client-ca", known[0]) as server:
        url = f"https://{server.http}/entry"
        trusted = urllib3.PoolManager(ca_certs=cert, cert_file=known[0], key_file=known[1])
        assert trusted.request("GET", url).status == 404
        with pytest.raises((urllib3.exceptions.HTTPError, ssl.SSLError)):
            urllib3.PoolManager(ca_certs=cert).request("GET", url, retries=False)
