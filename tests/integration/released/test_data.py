"""Today's farm opens what the released one really wrote, and finishes what that one left running.

The tests share one fleet, and run in this order: first what only reads, then what builds.
"""

import json
import os
import shutil
import urllib.request
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.parts import released
from tests.parts.cache_client import Client, result_of
from tests.parts.cache_server import cache_server
from tests.parts.loopback import wait_until
from tests.parts.minio import minio
from tests.parts.project import Project
from tests.parts.released import keys, leaves
from tests.parts.sshd import sshd
from tests.parts.workload import Workload


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="module")
def site(tmp_path_factory, s3):
    """Two SSH nodes with a toolchain store of their own, after one whole run of the released farm."""
    names = ("node1", "node2")
    with Project(tmp_path_factory.mktemp("released")) as new, sshd(new.folder / "sshd", names) as server:
        store = new.folder / "store"
        nodes = {name: {"jobs": 2, "root": str(new.root(name)), "toolchains": str(store)} for name in names}
        new.write(
            "farm.yaml", {"ssh_config": str(server.ssh_config), "nodes": nodes, "cache": {"s3": s3.url}}
        )
        new.env |= s3.env
        old = released.view_of(new)
        workload = Workload(new.folder / "source", shared=8, own=1, seconds=0.1)
        summary = old.build(workload.matrix("ab", publish=f"s3://{s3.bucket}/wheels"))
        old.farm("mirror", "add", old.write("archive.tar", "bytes"))
        old.write(
            "uninstalled.yaml",
            workload.matrix("a", toolchain={"bazel": {"version": "6.5.0", "from": "conda"}}),
        )
        old.write("failed.log", "kernel.cc:3:1: error: expected ';'\n")
        yield SimpleNamespace(old=old, new=new, store=store, workload=workload, summary=summary)
    shutil.rmtree(store, ignore_errors=True)


def outputs(site, *command):
    return [it.farm(*command).stdout for it in (site.old, site.new)]


def samples(text):
    families = text_string_to_metric_families(text)
    return {(it.name, frozenset(it.labels.items())): it.value for each in families for it in each.samples}


def published(s3, summary):
    reply = s3.client.get_object(Bucket=s3.bucket, Key=f"wheels/{summary['run']}/a/record.json")
    return json.load(reply["Body"])


def installed(store):
    """A folder that is installed again gets a new inode."""
    return {folder.name: folder.stat().st_ino for folder in store.glob("v1/[!.]*/")}


@pytest.mark.parametrize("command", ["runs", "mirror list", "cache stats", "cache verify"])
def test_stored_data_reads_as_it_did(site, command):
    then, now = map(json.loads, outputs(site, *command.split(), "--json"))
    assert len(leaves(then)) > 4
    assert leaves(then) - leaves(now) == set()


@pytest.mark.parametrize(
    "command",
    [
        "plan matrix.yaml --steps",
        "why a b",
        "nodes",
        "doctor --matrix uninstalled.yaml",
        "diagnose failed.log",
        "cache gc --unused-for 30d",
    ],
)
def test_json_output_keeps_its_keys(site, command):
    then, now = map(json.loads, outputs(site, *command.split(), "--json"))
    assert len(keys(then)) > 4
    assert sorted(keys(then) - keys(now)) == []


def test_logs_reports_and_metrics_come_from_the_released_history(site):
    then, now = map(samples, outputs(site, "metrics", "show"))
    assert "farm_cell_actions_total" in {name for name, _ in then}
    assert then.items() - now.items() == set()
    assert "Build completed successfully" in site.new.farm("logs", "a").stdout
    assert site.summary["run"] in site.new.farm("report", "--format", "html").stdout


def test_a_cache_folder_and_a_bucket_that_the_release_filled_give_hits(tmp_path, s3):
    blobs, bucket = [b"in the index", os.urandom(3_000_000)], f"--s3=s3://{s3.bucket}/served"

    def metric_names(server):
        with urllib.request.urlopen(f"http://127.0.0.1:{server.metrics_port}/metrics") as page:
            return set(samples(page.read().decode()))

    with cache_server(tmp_path / "old", bucket, env=s3.env | released.environment()) as server:
        client = Client(server.address)
        result = result_of(*map(client.put, blobs))
        client.record(b"action", result, instance="team")
        names = metric_names(server)
        assert server.stop() == 0

    for folder, flags in (("old", []), ("empty", [bucket])):
        with cache_server(tmp_path / folder, *flags, env=s3.env) as server:
            client = Client(server.address)
            assert client.look_up(b"action", instance="team") == result
            assert [client.get(file.digest) for file in result.output_files] == blobs
            assert names - metric_names(server) == set()


def test_a_run_that_the_release_left_interrupted_is_resumed_and_its_running_cells_go_on(site):
    old, new = site.old, site.new
    workload = Workload(new.folder / "second", shared=8, own=1, seconds=0.1)
    held = workload.hold()
    controller = old.start_build(workload.matrix("abc"))
    wait_until(lambda: len(workload.ran()) == 4, "both nodes to fill their slots")
    controller.kill()
    controller.wait()
    for survivor in ("farm.cache.embedded_main", "farm.nodes.tunnel_keeper"):
        assert any(survivor in line for line in new.strays())

    def status():
        return json.loads(new.farm("runs", "--json").stdout)["runs"][0]["status"]

    assert status() == "interrupted"
    controller = new.start("resume")
    wait_until(lambda: controller.poll() is not None or status() == "running", "the run to be taken over")
    held.unlink()

    assert controller.wait() == 0, (new.folder / "farm.log").read_text()
    assert new.artifacts() == {flavor: workload.expected(flavor) for flavor in "abc"}
    cells = new.summary()["cells"]
    # The third cell had not begun, so it has today's keys, which cover more than the release's did.
    assert [cells[0]["actions"]["executed"] + cells[1]["actions"]["executed"], cells[2]["actions"]] == [
        12,
        {"executed": 10, "cached": 0},
    ]
    assert sorted(workload.ran().values()) == [1] * 6 + [2] * 8
    assert [cell["retries"] for cell in cells] == [0, 0, 0]
    wait_until(lambda: not new.strays(), "the run's processes to end", 30)


def test_a_new_run_uses_the_released_toolchains_but_not_its_keys_and_goes_on_counting(site, s3):
    new, workload, tools = site.new, site.workload, installed(site.store)
    counted = samples(site.old.farm("metrics", "show").stdout)
    earlier = new.summary()
    new.delete_outputs()

    summary = new.build(workload.matrix("ab", publish=f"s3://{s3.bucket}/wheels"), "--only", "flavor=a")

    assert new.artifacts() == {"a": workload.expected("a")}
    assert tools
    added = dict(installed(site.store).items() - tools.items())
    assert sorted(name.partition("-")[0] for name in added) == ["links", "wrappers"]
    assert installed(site.store) == tools | added
    # The release's keys left out things that change a binary, so what is stored under them may be wrong.
    assert summary["cells"][0]["actions"] == {"executed": 10, "cached": 0}
    assert sorted(keys(site.summary) - keys(summary) - keys(earlier)) == []
    assert sorted(keys(published(s3, site.summary)) - keys(published(s3, summary))) == []
    now = samples(new.farm("metrics", "show").stdout)
    (runs,) = [
        key for key in counted if key[0] == "farm_matrix_runs_total" and ("status", "passed") in key[1]
    ]
    assert now[runs] == counted[runs] + 1
    assert all(now[key] >= value for key, value in counted.items() if key[0].endswith("_total"))
