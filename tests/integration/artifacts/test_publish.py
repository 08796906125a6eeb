import hashlib
import json
import re

import pytest

from farm.artifacts.bucket_index import add_to_bucket
from farm.artifacts.index import IndexedWheel
from farm.artifacts.publish import publish
from farm.cache.s3.bucket import Bucket
from farm.errors import FleetError
from farm.history.records import Artifact
from tests.parts import history
from tests.parts.minio import minio

CONTENTS = {"artifacts/opt/k.whl": b"wheel" * 2_000_000, "artifacts/opt/record.json": b"the project's own"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def cell(server, tmp_path, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "artifacts/opt").mkdir(parents=True)
    for path, data in CONTENTS.items():
        (tmp_path / path).write_bytes(data)
    artifacts = [
        Artifact(path=p, sha256=hashlib.sha256(d).hexdigest(), size=len(d)) for p, d in CONTENTS.items()
    ]
    return history.cell("opt", artifacts=tuple(artifacts), commit="abc123", toolchain={"cuda": "12.6"})


def test_the_record_names_what_made_each_published_artifact(server, cell, tmp_path):
    def fetch(name):
        return server.client.get_object(Bucket="builds", Key=f"wheels/r1/opt/{name}")["Body"].read()

    note = publish("s3://builds/wheels/", "r1", cell, tmp_path, {"flags": ["-g"]})
    assert note == "Published to s3://builds/wheels/r1/opt"
    assert fetch("artifacts/record.json") == b"the project's own"
    record = json.loads(fetch("record.json"))
    assert (record["format"], record["commit"], record["toolchain"]) == (1, "abc123", {"cuda": "12.6"})
    assert record["provenance"] == {"flags": ["-g"]}
    assert [fetch(artifact["path"]) for artifact in record["artifacts"]] == list(CONTENTS.values())


def test_nothing_is_published_if_an_artifact_changed_after_the_build(server, cell, tmp_path):
    (tmp_path / "artifacts/opt/record.json").write_text("edited")
    with pytest.raises(FleetError, match="has changed"):
        publish("s3://builds/changed", "r1", cell, tmp_path, {})
    assert server.keys("changed") == []


def test_a_missing_bucket_is_explained(cell, tmp_path):
    with pytest.raises(FleetError, match="NoSuchBucket"):
        publish("s3://absent", "r1", cell, tmp_path, {})


def entry(run, cell, version, sha256="ab"):
    return IndexedWheel(path=f"{run}/{cell}/artifacts/k-{version}-py3-none-any.whl", sha256=sha256)


def listed(server, prefix):
    page = server.client.get_object(Bucket="builds", Key=f"{prefix}/simple/k/")["Body"].read().decode()
    return re.findall(r'href="../../(\w+)/.*/k-(\d+)-', page)


def test_a_publisher_that_is_overtaken_does_not_hide_the_others_wheel(server, cell):
    slow, quick = Bucket("s3://builds/race"), Bucket("s3://builds/race")
    overtakers = [entry("quick", "opt", 2)]

    def overtake(params, **_):
        if "/simple/" in params["Key"] and overtakers:  # The slow one has listed, and is about to write.
            add_to_bucket(quick, [overtakers.pop()])

    slow.client.meta.events.register("provide-client-params.s3.PutObject", overtake)
    add_to_bucket(slow, [entry("slow", "opt", 1)])

    assert listed(server, "race") == [("slow", "1"), ("quick", "2")]


def test_a_name_leads_to_the_latest_runs_wheel_or_to_none_if_that_run_has_two(server, cell):
    bucket = Bucket("s3://builds/names")
    add_to_bucket(bucket, [entry("r1", "opt", 1)])
    add_to_bucket(bucket, [entry("r2", "opt", 1, "cd")])
    assert listed(server, "names") == [("r2", "1")]
    add_to_bucket(bucket, [entry("r2", "dbg", 1, "ef")])
    assert listed(server, "names") == []
