"""The compose file's set-up script, policy and lifecycle rules, on a real MinIO."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from farm.cache.s3.bucket import Bucket
from farm.cache.s3.objects import Objects
from farm.cache.s3.upkeep import BucketUpkeep
from farm.config.fleet import HistorySpec
from farm.errors import FleetError
from farm.history.team import TeamHistory
from farm.history.upload import sharing
from tests.parts import conda, history
from tests.parts.minio import Minio

SCRIPT = Path(__file__).parents[3] / "deploy" / "s3" / "set-up-minio.sh"
BUCKET = "farm-builds"
URL = f"s3://{BUCKET}/cache"
HISTORY_SECRETS = {name: secrets.token_hex(16) for name in ("HISTORY_S3_SECRET", "PAGES_S3_SECRET")}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    """Set up twice, as each `docker compose up` does. This process then has the cache's keys."""
    server = Minio(tmp_path_factory.mktemp("minio"))
    root = "{AWS_ACCESS_KEY_ID}:{AWS_SECRET_ACCESS_KEY}".format_map(server.env)
    keys = {"AWS_ACCESS_KEY_ID": "farm-cache", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
    env = {
        "PATH": f"{conda.install('minio-client') / 'bin'}:{os.defpath}",
        "HOME": str(server.folder),
        "MC_HOST_minio": f"http://{root}@127.0.0.1:{server.port}",
    }
    try:
        server.start()
        for _ in range(2):
            subprocess.run([SCRIPT], env=env | keys, check=True)
        subprocess.run([SCRIPT.with_name("set-up-history.sh")], env=env | HISTORY_SECRETS, check=True)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (server.env | keys).items():
                patch.setenv(name, value)
            yield server
    finally:
        server.stop()


def test_the_policy_allows_all_that_the_cache_and_its_upkeep_do(minio):
    objects, key = Objects(Bucket(URL)), "r" + "ab" * 32
    objects.check()
    assert objects.get_result(key) is None
    objects.put_result(key, b"result")
    assert objects.get_result(key)[0] == b"result"
    assert objects.renew(key, size=6)
    objects.bucket.client.create_multipart_upload(Bucket=BUCKET, Key=(blob := objects.name("cd" * 32)))
    (upload,) = objects.bucket.client.list_multipart_uploads(Bucket=BUCKET, Prefix=blob)["Uploads"]
    objects.bucket.client.abort_multipart_upload(Bucket=BUCKET, Key=blob, UploadId=upload["UploadId"])

    assert BucketUpkeep(URL, clock=lambda: 2.0**33).collect(max_size=None, unused_for=1).freed_bytes > 0
    assert objects.head(key) is None


def test_the_policy_allows_nothing_outside_the_caches_prefix(minio):
    minio.client.put_object(Bucket=BUCKET, Key="releases/wheel", Body=b"")
    client = Bucket(URL).client
    for call in (client.get_object, client.put_object, client.delete_object):
        with pytest.raises(ClientError, match="AccessDenied"):
            call(Bucket=BUCKET, Key="releases/wheel")
    with pytest.raises(ClientError, match="AccessDenied"):
        client.list_objects_v2(Bucket=minio.bucket)
    with pytest.raises(ClientError, match="AccessDenied"):
        client.delete_bucket_lifecycle(Bucket=BUCKET)


def test_the_caches_objects_expire_and_others_do_not(minio):
    def expiry(key):
        return minio.client.put_object(Bucket=BUCKET, Key=key, Body=b"").get("Expiration", "")

    assert 'rule-id="farm-cache"' in expiry(Objects(Bucket(URL)).name("ef" * 32))
    assert 'rule-id="farm-history-artifacts"' in expiry("history/v1/artifacts/run/wheel")
    assert expiry("releases/wheel") == expiry("history/v1/runs/run") == ""


def test_controllers_write_the_history_and_the_pages_only_read_it(minio, journal, tmp_path, monkeypatch):
    spec, run, warnings = HistorySpec(s3=f"s3://{BUCKET}/history"), history.run(history.cell()), []
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "farm-history")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", HISTORY_SECRETS["HISTORY_S3_SECRET"])
    with sharing(spec, journal, run.id, warnings.append):
        journal.save_run(run)

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "farm-pages")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", HISTORY_SECRETS["PAGES_S3_SECRET"])
    with contextlib.closing(TeamHistory(tmp_path, spec, warnings.append)) as pages:
        assert (list(pages.runs()), pages.has_run("another"), warnings) == ([run], False, [])
        with pytest.raises(FleetError, match="AccessDenied"):
            pages.shared.write("runs/another")
