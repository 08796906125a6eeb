import fcntl
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from farm.agent.bazel.servers import server_pid
from farm.archives.supply import supply_archives
from farm.clean import clean_node
from farm.config.fleet import Mirrors
from farm.system import processes
from tests.parts.commands import FARM
from tests.parts.loopback import wait_until
from tests.parts.workload import Workload

DAY = 86400
ABOUT = json.dumps({"run": "r", "cell": "c", "started": 0})
STRANGERS = ["notes.txt", "bases/mine/a", "workspaces/thesis/a", "jobs/slurm/about.json", "blobs/ab/photo"]


def write(root, files, days_ago):
    """Returns the files' paths."""
    then = (time.time() - days_ago * DAY,) * 2
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        os.utime(root / name, then)
        os.utime(root.joinpath(*Path(name).parts[:2]), then)
    return {root / name for name in files}


def leftovers(digit, checked_out="e"):
    stamps = {"a.cc": ["file", checked_out * 64, []]}
    return {
        f"bases/{digit * 20}/execroot/big": "x" * (1 << 20),
        f"workspaces/{digit * 20}/stamps.json": json.dumps(stamps),
        f"blobs/{digit * 2}/{digit * 64}": "source",
        f"jobs/{digit}/about.json": ABOUT,
        f"jobs/{digit}/result.json": "{}",
        f"repository-cache/content_addressable/sha256/{digit * 64}/file": "archive",
    }


def existing(paths):
    return {path for path in paths if path.exists()}


@pytest.fixture
def root(node):
    return Path(node.root)


@pytest.fixture
def farm_clean(node, tmp_path):
    entry = {"local": True, "root": node.root, "toolchains": node.spec.toolchains}
    (tmp_path / "farm.yaml").write_text(json.dumps({"nodes": {"here": entry}}))
    command = [*FARM, "clean"]
    return lambda *more: subprocess.run([*command, *more], cwd=tmp_path, capture_output=True, text=True)


def test_what_is_old_goes_and_a_dry_run_says_so_first(root, farm_clean):
    old, recent = write(root, leftovers("a"), 8), write(root, leftovers("b"), 6)
    still_checked_out = write(root, {f"blobs/ee/{'e' * 64}": "source"}, 90)
    (root / "bases" / ("a" * 20) / "execroot").chmod(0o555)

    planned = farm_clean("--dry-run").stdout
    assert "here: would free 1.0 MiB (output bases 1.0 MiB, workspaces" in planned
    assert existing(old) == old
    assert farm_clean().stdout == planned.replace("would free", "freed")
    assert existing(old | recent | still_checked_out) == recent | still_checked_out
    assert farm_clean().stdout == "here: nothing to remove\n"


def test_all_removes_everything_of_farms_and_nothing_else(node, root, farm_clean, farm_home, tmp_path):
    own = write(root, leftovers("a"), 0)
    strangers = write(root, dict.fromkeys(STRANGERS, "{}"), 90) | write(tmp_path, {"outside/a": "a"}, 90)
    (root / "bases" / ("a" * 20) / "link").symlink_to(tmp_path / "outside")
    (root / "bases" / ("c" * 20)).symlink_to(tmp_path / "outside")
    strangers |= write(farm_home, {"archives/a.zip": "a"}, 90)
    supply_archives(node, Mirrors(), farm_home)

    assert farm_clean("--all").returncode == 0
    assert existing(own | strangers) == strangers
    assert not [*root.glob("archives/*"), *root.glob("repository-cache/*/*/*")]


def test_a_busy_node_is_left_alone(root, farm_clean):
    old = write(root, leftovers("a"), 90)
    with open(root / "busy.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = farm_clean("--all")
    assert (done.returncode, done.stdout) == (0, "here: busy with a build, so left alone\n")
    assert existing(old) == old


def test_artifacts_that_nobody_fetched_wait_a_week(node, root):
    def job(name, *more):
        return {f"jobs/{name}/{file}": ABOUT for file in ("about.json", "result.json", "artifacts/a", *more)}

    waiting = write(root, job("waiting"), 6)
    others = write(root, job("fetched", "collected"), 0) | write(root, job("forgotten"), 8)
    assert clean_node(node, 0, dry_run=False).awaited == 1
    assert existing(waiting | others) == waiting


def test_what_a_real_build_leaves_is_recognised_and_its_server_stopped(root, farm_clean, tmp_path):
    matrix = Workload(tmp_path / "source", shared=1, own=0, seconds=0).matrix(["a"])
    (tmp_path / "matrix.yaml").write_text(json.dumps(matrix))
    # It builds from the store that all tests share, which `farm_clean` does not know of.
    (tmp_path / "build.yaml").write_text(json.dumps({"nodes": {"here": {"local": True, "root": str(root)}}}))
    build = [*FARM, "build-matrix", "matrix.yaml", "--config", "build.yaml"]
    try:
        subprocess.run(build, cwd=tmp_path, check=True)
        [base] = root.glob("bases/*/")
        server = server_pid(str(base))
        assert farm_clean().stdout == "here: nothing to remove\n"
        assert "would free" in farm_clean("--all", "--dry-run").stdout
        assert processes.stat(server)
    finally:
        done = farm_clean("--all")
    assert done.returncode == 0, done.stderr
    wait_until(lambda: not processes.stat(server), "Bazel's server to end")
    assert not [
        path for kept in ("bases/*/", "workspaces/*", "jobs/*", "blobs/*/*") for path in root.glob(kept)
    ]


@pytest.mark.parametrize("arguments", [["--older-than", "7"], ["--all", "--older-than", "7d"], ["hree"]])
def test_bad_arguments_remove_nothing(root, farm_clean, arguments):
    old = write(root, leftovers("a"), 90)
    assert farm_clean(*arguments).returncode == 2
    assert existing(old) == old
