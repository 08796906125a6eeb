"""The durable tier, against a real MinIO."""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from farm.cache.s3.bucket import Bucket
from farm.cache.s3.objects import Objects
from farm.cache.s3.upkeep import BucketUpkeep
from tests.parts.cache_client import Client, digest, re, result_of, status_of
from tests.parts.cache_crashes import survive_crashes
from tests.parts.cache_server import cache_server, farm_cache
from tests.parts.loopback import in_thread, wait_until

MIB = 1 << 20
DAY = 86400


@contextlib.contextmanager
def backed(folder, s3, *flags):
    with cache_server(folder, "--s3", s3.url, *flags, env=s3.env) as server:
        yield server, Client(server.address)


def drained(server):
    wait_until(lambda: server.metric("s3_backlog_objects") == 0, "the backlog to drain")


def name_of(s3, blob):
    return f"{s3.prefix}/v1/blobs/{blob.hash[:2]}/{blob.hash}"


def date_of(s3, name):
    listed = s3.client.list_objects_v2(Bucket=s3.bucket, Prefix=name)["Contents"]
    return listed[0]["LastModified"].timestamp()


def test_sigterm_drains_and_a_server_with_an_empty_disk_serves_everything(tmp_path, s3):
    blobs = [os.urandom(size) for size in (10, 100_000, 17 * MIB)]
    with backed(tmp_path / "first", s3) as (server, client):
        tree = re.Tree(root=re.Directory(files=[re.FileNode(name="a", digest=client.put(blobs[0]))]))
        result = result_of(*map(client.put, blobs[1:]))
        result.output_directories.add(tree_digest=client.put(tree.SerializeToString()))
        client.record(b"action", result)
        assert server.stop() == 0
    assert date_of(s3, f"{s3.prefix}/v1/results/") >= date_of(s3, name_of(s3, digest(blobs[2])))

    with backed(tmp_path / "second", s3) as (server, client), ThreadPoolExecutor(8) as pool:
        assert client.look_up(b"action") == result
        assert client.missing(*map(digest, blobs), digest(b"absent")) == [digest(b"absent")]
        before = server.metric("s3_fetched_bytes_total")
        assert list(pool.map(client.get, [digest(blobs[2])] * 8)) == [blobs[2]] * 8
        assert server.metric("s3_fetched_bytes_total") - before == 17 * MIB
        assert server.metric("s3_backlog_objects") == server.metric("s3_errors_total") == 0


def test_a_result_waits_for_its_blobs_and_brings_along_those_from_before_the_bucket(tmp_path, s3):
    with cache_server(tmp_path / "cache") as server:
        early = Client(server.address).put(b"early")
    with backed(tmp_path / "cache", s3) as (server, client):
        client.record(b"action", result_of(early, digest(b"late")))
        drained(server)
        assert s3.keys(f"{s3.prefix}/v1/results/") == []
        client.put(b"late")
        assert client.look_up(b"action")
        server.stop()
    assert len(s3.keys(f"{s3.prefix}/v1/results/")) == 1
    assert set(s3.keys(f"{s3.prefix}/v1/blobs/")) == {name_of(s3, early), name_of(s3, digest(b"late"))}


def test_servers_share_a_bucket_and_heal_damage_on_either_tier(tmp_path, s3):
    data = os.urandom(2 * MIB)
    with backed(tmp_path / "one", s3) as (one, first), backed(tmp_path / "two", s3) as (two, second):
        blob, other = first.put(data), second.put(b"other")
        second.put(data)
        drained(one), drained(two)
        (file,) = one.folder.glob(f"blobs/*/{blob.hash}")
        file.write_bytes(data[:MIB] + bytes(MIB))
        assert first.get(blob) == data

        s3.client.put_object(Bucket=s3.bucket, Key=name_of(s3, other), Body=b"OTHER")
        assert status_of(first.get, other) == "NOT_FOUND"
        assert first.missing(other) == [other]


def test_a_disk_smaller_than_the_uploads_slows_writers_and_drops_nothing(tmp_path, s3):
    blobs = [os.urandom(MIB) for _ in range(12)]
    with backed(tmp_path / "cache", s3, "--max-size=3MiB") as (server, client):
        stored = [client.put(data) for data in blobs]
        assert [client.get(blob) for blob in stored] == blobs
        assert server.metric("disk_bytes") <= 3 * MIB


@pytest.mark.soak
def test_an_outage_fails_nothing_until_the_backlog_fills_the_disk(tmp_path, s3):
    with backed(tmp_path / "cache", s3, "--max-size=3MiB") as (server, client):
        s3.stop()
        assert client.look_up(b"action") is None
        blobs = [client.put(os.urandom(MIB)) for _ in range(2)]
        client.record(b"action", result_of(*blobs))
        assert client.look_up(b"action")
        assert status_of(client.put, os.urandom(MIB)) == "RESOURCE_EXHAUSTED"
        assert "waiting for S3" in server.log.read_text()
        assert server.metric("s3_backlog_bytes") > 2 * MIB
        assert server.metric("s3_errors_total") > 0
        server.process.send_signal(signal.SIGINT)
        assert server.stop() == 0
        assert "3 objects of 2.0 MiB did not reach" in server.log.read_text()

    with backed(tmp_path / "cache", s3) as (server, client):
        assert "does not answer" in server.log.read_text()
        s3.start()
        drained(server)
    assert len(s3.keys(f"{s3.prefix}/v1/")) == len(["format", "result", *blobs])


def test_throttling_makes_misses_and_a_backlog_but_no_errors(tmp_path, s3):
    class SlowDown(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503, "SlowDown")

        do_HEAD = do_PUT = do_GET

    with in_thread(ThreadingHTTPServer(("127.0.0.1", 0), SlowDown)) as busy:
        env = s3.env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{busy.server_port}"}
        with cache_server(tmp_path / "cache", "--s3", s3.url, env=env) as server:
            client = Client(server.address)
            assert client.missing(digest(b"blob")) == [digest(b"blob")]
            assert client.get(client.put(b"blob")) == b"blob"
            assert server.metric("s3_backlog_objects") == 1


def test_kill_9_and_an_outage_lose_nothing_acknowledged(tmp_path, s3):
    survive_crashes(tmp_path, s3, rounds=2)


@pytest.mark.parametrize(
    ("url", "env", "complaint"),
    [
        ("s3://builds/x", {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}, "AWS_SECRET_ACCESS_KEY"),
        ("s3://absent/x", {}, "Create the bucket"),
    ],
)
def test_wrong_keys_or_a_missing_bucket_are_reported_at_start(tmp_path, s3, url, env, complaint):
    done = farm_cache("serve", "--listen=127.0.0.1:0", "--dir", tmp_path, "--s3", url, env=s3.env | env)
    assert done.returncode == 3
    assert complaint in done.stderr
    assert "not-the-secret" not in done.stderr


def test_gc_goes_by_last_use_and_verify_finds_damage(tmp_path, s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    with backed(tmp_path / "cache", s3) as (server, client):
        used, unused = client.put(b"used"), client.put(b"idle")
        server.stop()
    s3.client.put_object(Bucket=s3.bucket, Key=f"{s3.prefix}/v1/blobs/notes.txt", Body=b"not ours")
    time.sleep(1.1)  # Dates in S3 are whole seconds.
    assert Objects(Bucket(s3.url)).renew(used.hash, used.size_bytes)

    assert "freed 0 B" in farm_cache("gc", "--s3", s3.url, "--max-size", "0").stdout
    later = BucketUpkeep(s3.url, clock=lambda: time.time() + 2 * DAY)
    assert later.collect(max_size=4, unused_for=None).freed_bytes == 4
    assert set(s3.keys(f"{s3.prefix}/v1/blobs/")) == {name_of(s3, used), f"{s3.prefix}/v1/blobs/notes.txt"}

    s3.client.put_object(Bucket=s3.bucket, Key=name_of(s3, unused), Body=b"IDLE")
    verified = later.verify()
    assert (verified.checked, verified.damaged) == (2, [unused.hash])
    assert later.usage().blobs == 1


def test_a_bucket_with_object_lock_takes_uploads(s3, tmp_path):
    s3.client.create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}
    lock = {"ObjectLockEnabled": "Enabled", "Rule": rule}
    s3.client.put_object_lock_configuration(Bucket="locked", ObjectLockConfiguration=lock)
    with cache_server(tmp_path / "cache", "--s3=s3://locked", env=s3.env) as server:
        blob = Client(server.address).put(b"kept for a day")
        assert server.stop() == 0
    stored = s3.client.get_object(Bucket="locked", Key=f"v1/blobs/{blob.hash[:2]}/{blob.hash}")
    assert stored["Body"].read() == b"kept for a day"
