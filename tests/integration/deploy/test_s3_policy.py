"""The compose file's set-up script, policy and lifecycle rules, on a real MinIO."""

import os
import secrets
import subprocess
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from farm.cache.s3.bucket import Bucket
from farm.cache.s3.objects import Objects
from farm.cache.s3.upkeep import BucketUpkeep
from tests.parts import conda
from tests.parts.minio import Minio

SCRIPT = Path(__file__).parents[3] / "deploy" / "s3" / "set-up-minio.sh"
BUCKET = "farm-builds"
URL = f"s3://{BUCKET}/cache"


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
    assert expiry("releases/wheel") == ""
