"""A lock gives a new fleet what the old one had, after every source has moved on."""

import hashlib
import io
import json
import tarfile

import pytest

from farm.errors import BadInput
from farm.toolchains.bundles import Machine
from farm.toolchains.downloads import Downloads
from farm.toolchains.sources.pip import Pip
from tests.parts.git import git, make_repository
from tests.parts.wheels import wheel
from tests.parts.workbench import script


class Channel:
    """A conda channel on a download site, with one program."""

    def __init__(self, site):
        self.site, self.packages = site, {}

    def release(self, version, says=None):
        facts = {"name": "stamp", "version": version, "build": "0", "build_number": 0, "depends": []}
        members = {"bin/stamp": f"#!/bin/sh\necho {says or version}\n", "info/index.json": json.dumps(facts)}
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:bz2") as tar:
            for name, text in members.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(text), 0o755
                tar.addfile(member, io.BytesIO(text.encode()))
        name, data = f"stamp-{version}-0.tar.bz2", packed.getvalue()
        self.packages[name] = {**facts, "sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
        self.site.put(f"conda/noarch/{name}", data)
        self.site.put("conda/noarch/repodata.json", json.dumps({"packages": self.packages}).encode())
        self.site.put("conda/linux-64/repodata.json", b'{"packages": {}}')


@pytest.fixture
def world(project, site):
    """Gives a function that makes a new fleet, with an empty store and no downloads."""
    site.login = b"ci:hunter22"
    mirror = site.url.replace("://", "://ci:hunter22@") + "/conda"

    def new_fleet(name):
        project.local_fleet(1, mirrors={"conda": mirror})
        project.env |= {
            variable: str(project.folder / name / variable)
            for variable in ("FARM_DOWNLOADS", "FARM_TOOLCHAINS", "RATTLER_CACHE_DIR")
        }

    new_fleet("first")
    return new_fleet


def test_a_locked_matrix_gets_the_old_commit_and_program_from_sources_that_have_newer_ones(
    project, site, world
):
    channel, repository = Channel(site), project.write("repo/WORKSPACE", "first").parent
    channel.release("1.0")
    make_repository(repository)
    bazel = script(project.folder / "bazel", "echo bazel 7.7.1")
    matrix = {
        "source": {"git": "repo"},
        "toolchain": {"bazel": {"from": str(bazel)}, "programs": ["stamp"]},
        "package": "echo $(cat WORKSPACE) $(stamp) > built",
        "artifacts": "built",
    }
    project.write("matrix.yaml", matrix)
    assert "farm lock" in project.farm("plan", "--locked", status=2).stderr
    assert "cannot pin bazel" in project.farm("lock").stderr
    lock = (project.folder / "matrix.lock").read_text()
    assert not any(it in lock for it in ("hunter22", "127.0.0.1", str(project.folder)))

    channel.release("2.0")
    project.write("repo/WORKSPACE", "second")
    git(repository, "commit", "--all", "--message=Second")
    world("second")
    project.farm("lock")
    assert (project.folder / "matrix.lock").read_text() == lock
    project.build(None, "--locked")
    assert project.artifacts() == {"": "first 1.0\n"}

    channel.release("1.0", says="tampered")
    world("third")
    assert "checksum" in project.build(status=3)["cells"][0]["failure"]["cause"]

    project.farm("lock", "--refresh")
    project.build()
    assert project.artifacts() == {"": "second 2.0\n"}

    matrix["toolchain"]["programs"] = ["stamp<2"]
    project.write("matrix.yaml", matrix)
    assert "is stale" in project.farm("plan").stderr
    assert "is stale" in project.farm("build-matrix", "matrix.yaml", "--locked", status=2).stderr


def test_packages_are_held_to_their_versions_and_checksums(bench, tmp_path, monkeypatch):
    links = tmp_path / "links"
    wheel(links, "farm_a", "farm_b")
    wheel(links, "farm_b")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(links))
    pip = Pip(
        python="3.12.1", machine=Machine(arch="x86_64", glibc="2.28"), mirror=None, downloads=Downloads()
    )
    pins = pip.pin(["farm_a"])

    wheel(links, "farm_b", version="2.0")
    assert [it.name.split("-")[1] for it in pip.fetch(["farm_a"], pins=pins)] == ["1.0", "1.0"]

    wheel(links, "farm_b", value="'tampered'")
    with pytest.raises(BadInput, match=r"farm_b-1\.0.* the lock does not have"):
        pip.fetch(["farm_a"], pins=pins)


def test_sources_that_want_different_bazels_each_get_a_pin_from_the_mirror(project, site, world):
    site.login = None
    project.local_fleet(1, mirrors={"bazel": site.url})
    for version in ("6.5.0", "7.4.1"):
        project.write(f"{version}/.bazelversion", version)
        site.put(f"{version}/bazel-{version}-linux-x86_64", f"#!/bin/sh\necho bazel {version}".encode())
    sources = {"matrix": {"release": ["6.5.0", "7.4.1"]}, "source": "${{ matrix.release }}"}
    project.write("matrix.yaml", {**sources, "package": "true"})
    project.farm("lock")

    site.put("7.4.1/bazel-7.4.1-linux-x86_64", b"#!/bin/sh\necho another")
    world("second")
    project.local_fleet(1, mirrors={"bazel": site.url})
    same, changed = project.build(None, "--locked", status=1)["cells"]

    assert (same["status"], same["toolchain"]["bazel"]) == ("passed", "6.5.0")
    assert "which the lock does not have" in changed["failure"]["cause"]
