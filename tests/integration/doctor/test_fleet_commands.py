"""`farm nodes` and `farm doctor`, on local nodes and behind a real sshd."""

import fcntl
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from tests.parts import nvidia
from tests.parts.bazel import bazel_command
from tests.parts.commands import FARM
from tests.parts.sshd import sshd
from tests.parts.workbench import script

MATRIX = "matrix: {mode: [opt]}\ntargets: [//...]\n"


@pytest.fixture
def farm(tmp_path):
    def run(fleet, *arguments):
        (tmp_path / "farm.yaml").write_text(json.dumps(fleet))
        argv = [*FARM, *arguments]
        return subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def ssh_fleet(tmp_path, closed_port):
    with sshd(tmp_path / "sshd", ["node1", "node2"]) as server:
        node1 = {"root": str(tmp_path / "root"), "toolchains": str(tmp_path / "store"), "jobs": 1}
        yield {
            "ssh_config": str(server.ssh_config),
            "nodes": {"node1": node1, "node2": {"port": closed_port}},
        }


def findings(done, *checks):
    """Only of these checks, since the disk and the limits are those of the machine that runs the test."""
    return [finding for finding in json.loads(done.stdout)["findings"] if finding["check"] in checks]


def test_nodes_lists_a_node_that_is_down_beside_the_others(farm, ssh_fleet):
    up, down = json.loads(farm(ssh_fleet, "nodes", "--json").stdout)["nodes"]
    assert (up["name"], up["reachable"], up["jobs"], up["work"]) == ("node1", True, 1, [])
    assert up["arch"] == os.uname().machine
    assert (down["name"], down["reachable"]) == ("node2", False)
    assert "refused" in down["cause"]


def test_nodes_shows_gpus_toolchains_and_work_on_one_line_in_a_pipe(farm, node, put_on_path):
    bazel_command()
    put_on_path(
        "nvidia-smi", "for n in 1 2; do echo GPU-$n, 15360, 550.54.15, 7.5, Disabled, Tesla [b]T4; done"
    )
    job = Path(node.root, "jobs", "1")
    job.mkdir(parents=True)
    (job / "about.json").write_text(json.dumps({"run": "r1", "cell": "opt", "started": 0}))
    with open(job / "alive.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _, row = farm({"nodes": {"here": {"local": True, "root": node.root}}}, "nodes").stdout.splitlines()
    for words in ("opt: starting, run r1", "2 x Tesla [b]T4 (cap 7.5)", "driver 550.54.15"):
        assert words in row
    assert re.search(r"bazel [\d. ]*7\.7\.1", row)


def test_doctor_tries_the_tunnel_and_names_the_node_that_is_down(farm, ssh_fleet):
    done = farm(ssh_fleet, "doctor", "--json")
    [finding] = findings(done, "node", "cache")
    assert (done.returncode, finding["severity"], finding["nodes"]) == (3, "error", ["node2"])


def test_doctor_finds_a_cache_that_the_nodes_cannot_reach(farm, closed_port):
    fleet = {"nodes": {"n[1-2]": {"local": True}}, "cache": {"url": f"grpc://127.0.0.1:{closed_port}"}}
    done = farm(fleet, "doctor")
    assert done.returncode == 3
    assert "error: n[1-2]: it cannot use the fleet's `cache`" in done.stdout


def test_doctor_passes_over_a_cache_that_builds_ignore(farm, closed_port):
    service = {"url": f"grpc://127.0.0.1:{closed_port}"}
    done = farm({"nodes": {"n1": {"local": True}}, "cache": service, "remote_execution": service}, "doctor")
    assert "it cannot use the fleet's `remote_execution`" in done.stdout
    assert "`cache`" not in done.stdout


def test_doctor_finds_a_bucket_out_of_reach(farm, closed_port, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed_port}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "for-this-test")
    [finding] = findings(farm({"cache": {"s3": "s3://builds/cache"}}, "doctor", "--json"), "cache")
    assert finding["severity"] == "error"


def test_doctor_installs_nothing_and_finds_a_gcc_that_is_too_new(farm, tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_DOWNLOADS", str(tmp_path / "downloads"))
    nvidia.publish(tmp_path / "site", "cuda", "11.8.0", nvidia.small_cuda("11.8"))
    bazel, gcc = script(tmp_path / "bazel", "echo bazel 7.7.1"), script(tmp_path / "gcc", "echo 13.2.0")
    tools = {"bazel": str(bazel), "cuda": "11.8", "gcc": {"version": "13", "from": str(gcc)}}
    (tmp_path / "matrix.yaml").write_text(f"{MATRIX}toolchain: {json.dumps(tools)}")
    nodes = {"here": {"local": True, "toolchains": str(tmp_path / "store")}}
    fleet = {"nodes": nodes, "mirrors": {"nvidia": (tmp_path / "site").as_uri()}}
    gcc, missing = findings(farm(fleet, "doctor", "--matrix", "matrix.yaml", "--json"), "gcc", "toolchain")
    assert "too new for CUDA 11.8" in gcc["cause"]
    assert "cuda 11.8" in missing["cause"]
    assert not list((tmp_path / "store").glob("*/[!.]*"))


def test_doctor_compares_real_fingerprints(farm, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bazel").write_text("#!/bin/sh\necho bazel 7.7.1\n")
    (tmp_path / "bin/bazel").chmod(0o755)
    (tmp_path / "matrix.yaml").write_text(MATRIX + f"toolchain: {{bazel: {{from: {tmp_path}}}}}")
    stores = {"a": "one", "b": "one", "c": "other"}
    fleet = {
        "nodes": {name: {"local": True, "toolchains": str(tmp_path / it)} for name, it in stores.items()}
    }
    done = farm(fleet, "doctor", "--matrix", "matrix.yaml", "--json")
    [finding] = findings(done, "fingerprint", "toolchain")
    assert (finding["nodes"], "`store` differs" in finding["cause"]) == (["c"], True)
