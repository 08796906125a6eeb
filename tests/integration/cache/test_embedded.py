import json
import os
import signal
import subprocess
import sys

import pytest

from farm.cache.embedded.control import EmbeddedCache
from farm.errors import FleetError
from farm.system.processes import ProcessTable
from tests.parts.cache_client import Client, status_of
from tests.parts.cache_server import farm_cache
from tests.parts.commands import is_running
from tests.parts.loopback import is_listening, wait_until


@pytest.fixture
def make(tmp_path, farm_home):
    made = []

    def make(run="run", **options):
        made.append(EmbeddedCache(tmp_path / run, farm_home / "cache", **options))
        made[-1].start()
        made[-1].wait_ready()
        return made[-1], Client(f"127.0.0.1:{made[-1].port}", token=made[-1].token)

    yield make
    for cache in made:
        cache.stop()


def pid_of(state_dir):
    return json.loads((state_dir / "cache.status").read_text())["pid"]


def test_it_wants_the_runs_token_and_shows_it_to_nobody(make, tmp_path):
    cache, client = make()
    blob = client.put(b"blob")
    assert status_of(Client(f"127.0.0.1:{cache.port}").get, blob) == "UNAUTHENTICATED"
    with open(f"/proc/{pid_of(tmp_path / 'run')}/cmdline") as arguments:
        assert cache.token not in arguments.read()
    holders = [file for file in (tmp_path / "run").iterdir() if cache.token in file.read_text()]
    assert [file.stat().st_mode & 0o777 for file in holders] == [0o600]
    assert cache.stop() is None
    assert not is_listening(cache.port)
    assert "blobs           1" in farm_cache("stats").stdout


def test_a_new_controller_finds_the_server_and_revives_it_where_it_was(make, tmp_path):
    first, client = make()
    blob, pid = client.put(b"blob"), pid_of(tmp_path / "run")
    second, _ = make()
    assert (second.port, second.token, pid_of(tmp_path / "run")) == (first.port, first.token, pid)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"), "the server to end")
    third, client = make()
    assert (third.port, client.get(blob)) == (first.port, b"blob")


def test_two_runs_share_the_folder(make):
    (_, one), (_, other) = make("one"), make("other")
    assert other.get(one.put(b"blob")) == b"blob"


def test_stop_drains_to_s3_and_says_what_an_outage_left(make, s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    cache, client = make(s3=s3.url)
    client.put(b"blob")
    s3.stop()
    client.put(b"left behind")
    progress = []
    assert "did not reach" in cache.stop(progress.append)
    assert "to go" in progress[0]
    s3.start()
    assert make("next", s3=s3.url)[0].stop() is None
    assert len(s3.keys(f"{s3.prefix}/v1/blobs/")) == 2

    with pytest.raises(FleetError, match="NoSuchBucket") as raised:
        make("wrong", s3="s3://absent")
    assert "Create the bucket" in raised.value.remedy


def test_a_server_that_froze_with_its_uploader_is_replaced_and_uploads(make, s3, monkeypatch, tmp_path):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    cache, client = make(s3=s3.url)
    client.put(b"before")
    wait_until(lambda: s3.keys(f"{s3.prefix}/v1/blobs/"), "the uploader to work")
    _, uploader = family = ProcessTable().refresh().family(pid_of(tmp_path / "run"))
    for pid in family:
        os.kill(pid, signal.SIGSTOP)

    assert wait_until(cache.revive, "the server to be replaced", 30) == "stopped answering"

    cache.wait_ready()
    Client(f"127.0.0.1:{cache.port}", token=cache.token).put(b"after")
    assert cache.stop() is None
    assert (len(s3.keys(f"{s3.prefix}/v1/blobs/")), is_running(uploader)) == (2, False)


def test_a_server_that_nobody_calls_stops_by_itself(tmp_path):
    program = """if True:
        import pathlib, sys
        from farm.cache.server import serve
        from farm.cache.settings import Address, Settings
        folder = pathlib.Path(sys.argv[1])
        settings = Settings(listen=Address("127.0.0.1", 0), folder=folder, idle_seconds=0.2)
        serve(settings, on_ready=print, on_progress=print)
    """
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, "no call has come" in done.stderr) == (0, True)


def test_importing_it_loads_neither_grpc_nor_boto3():
    program = "import sys, farm.cache.embedded.control; sys.exit(bool({'grpc', 'boto3'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
