import contextlib
import hashlib
import os
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.cache.content import CHUNK, Staging
from farm.cache.disk.entries import Disk
from farm.cache.disk.folder import scratch_folder
from farm.cache.limits import PROMISE_SECONDS, S3_RENEWAL_SECONDS
from farm.cache.names import Digest
from farm.cache.refusals import NoRoom
from farm.errors import BadInput, FleetError

BUCKET = "s3://bucket"


def put(disk, size=10_000, **options):
    staging = Staging(str(disk.folder), size)
    staging.write(os.urandom(size))
    digest, content = staging.finish()
    disk.put(digest.hash, content, **options)
    return digest


def advance(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def test_the_least_recently_used_goes_first(tmp_path):
    disk = Disk(tmp_path, 35_000)
    read, asked_about, idle = (put(disk) for _ in range(3))
    disk.read(read.hash)
    disk.missing([asked_about])
    new = put(disk)
    assert disk.missing([read, asked_about, idle, new]) == [idle]


def test_a_promise_binds_other_processes_until_it_lapses(tmp_path, monkeypatch):
    disk, other = Disk(tmp_path, 25_000), Disk(tmp_path, 25_000)
    promised = put(disk)
    disk.missing([promised], promise=True)
    advance(monkeypatch, PROMISE_SECONDS)
    newer = [put(other) for _ in range(3)]
    assert other.missing(newer) == newer[:2]
    other.evict()
    assert (other.totals().entries, other.broken_promises) == (1, 0)
    advance(monkeypatch, PROMISE_SECONDS)
    other.evict()
    assert disk.missing([promised]) == [promised]


def test_promises_that_fill_the_disk_make_way_for_new_files_the_longest_unused_first(tmp_path, monkeypatch):
    disk = Disk(tmp_path, 45_000)
    promised = [put(disk) for _ in range(4)]
    disk.missing(promised, promise=True)
    advance(monkeypatch, 100)
    disk.missing([promised[0], promised[3]], promise=True)
    advance(monkeypatch, 100)
    new = [put(disk), put(disk)]
    assert (disk.missing(promised + new), disk.broken_promises) == (promised[1:3], 2)


def test_what_waits_for_s3_is_never_evicted(tmp_path):
    disk = Disk(tmp_path, 25_000, bucket=BUCKET)
    waiting, safe = put(disk), put(disk, synced=time.time())
    put(disk)
    assert disk.missing([waiting, safe]) == [safe]
    with pytest.raises(NoRoom, match="waiting for S3"):
        put(disk)


@pytest.mark.parametrize(
    ("later", "bucket", "queued"),
    [(60, BUCKET, 0), (S3_RENEWAL_SECONDS + 1, BUCKET, 1), (60, "s3://other", 1)],
)
def test_use_queues_an_entry_whose_copy_is_old_or_in_another_bucket(
    tmp_path, monkeypatch, later, bucket, queued
):
    blob = put(Disk(tmp_path, bucket=BUCKET), synced=time.time())
    advance(monkeypatch, later)
    disk = Disk(tmp_path, bucket=bucket)
    disk.read(blob.hash)
    disk.record_uses()
    assert disk.totals().queued_entries == queued


def test_a_small_blob_damaged_inside_the_index_is_dropped(tmp_path):
    with contextlib.closing(Disk(tmp_path)) as disk:
        blob = put(disk, 100)
        data = disk.read(blob.hash)
    index = tmp_path / "index.sqlite"
    index.write_bytes(index.read_bytes().replace(data, data[::-1]))
    disk = Disk(tmp_path)
    assert disk.read(blob.hash) is None
    assert disk.missing([blob]) == [blob]


@settings(max_examples=20)
@given(st.lists(st.integers(1, 90_000), max_size=20))
def test_totals_and_files_match_the_entries_and_keep_to_the_limit(tmp_path_factory, sizes):
    with contextlib.closing(Disk(tmp_path_factory.mktemp("disk"), 200_000)) as disk:
        blobs = [put(disk, size) for size in sizes]
        kept = set(blobs) - set(disk.missing(blobs))
        assert disk.totals().entries == len(kept)
        assert sum(blob.size for blob in kept) <= disk.totals().cost <= disk.limit
        assert {file.name for file in disk.folder.glob("blobs/*/*")} <= {blob.hash for blob in kept}


@settings(max_examples=15)
@given(st.lists(st.sampled_from([0, 1, 40_000, CHUNK - 1, CHUNK, CHUNK + 1]), max_size=4))
def test_checksums_hold_however_the_bytes_arrive(tmp_path_factory, sizes):
    pieces = [os.urandom(size) for size in sizes]
    staging = Staging(str(tmp_path_factory.mktemp("scratch")), sum(sizes))
    for piece in pieces:
        staging.write(piece)
    whole = b"".join(pieces)
    assert staging.finish(Digest(hashlib.sha256(whole).hexdigest(), len(whole)))[1].read() == whole


def test_only_the_scratch_folders_of_dead_servers_are_swept(tmp_path):
    with scratch_folder(tmp_path) as alive:
        dead, foreign = tmp_path / "scratch" / ("0" * 32), tmp_path / "scratch" / "notes"
        dead.mkdir(), foreign.mkdir()
        with scratch_folder(tmp_path):
            pass
        assert set((tmp_path / "scratch").iterdir()) == {Path(alive), foreign}


@pytest.mark.parametrize(("file", "error"), [("format", BadInput), ("index.sqlite", FleetError)])
def test_a_folder_that_cannot_be_read_is_refused_and_left_alone(tmp_path, file, error):
    (tmp_path / file).write_text("farm-cache 2\n")
    with pytest.raises(error):
        Disk(tmp_path)
    assert (tmp_path / file).read_text() == "farm-cache 2\n"
