import hashlib
import os
import shlex
import shutil
import subprocess
import tarfile

import pytest

from farm.config.tools import ToolSpec
from farm.errors import BadInput, FleetError
from farm.toolchains.sources import bazelisk
from tests.parts import conda
from tests.parts.bazel import bazel_command
from tests.parts.nvidia import write_tree
from tests.parts.workbench import run_with, script

BAZEL_ARCH, BAZELISK_ARCH = bazelisk.ARCHES[os.uname().machine]
RULE = b"""
def _write(context):
    output = context.actions.declare_file("greeting")
    context.actions.run_shell(outputs = [output], command = "echo hello > " + output.path)
    return DefaultInfo(files = depset([output]))

write = rule(_write)
"""
WORKSPACE = {"WORKSPACE": b"", "rule.bzl": RULE, "BUILD": b'load(":rule.bzl", "write")\nwrite(name = "it")\n'}


@pytest.fixture(scope="session")
def real_bazelisk(tmp_path_factory):
    """Its makers publish the same binaries on npm."""
    folder = tmp_path_factory.mktemp("bazelisk")
    path = (
        os.environ["PATH"] if shutil.which("npm") else f"{conda.install('nodejs')}/bin:{os.environ['PATH']}"
    )
    package = f"@bazel/bazelisk@{bazelisk.BAZELISK_VERSION.removeprefix('v')}"
    command = ["npm", "pack", "--silent", "--prefer-offline", package]
    subprocess.run(command, cwd=folder, env={**os.environ, "PATH": path}, check=True, capture_output=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        return archive.extractfile(f"package/bazelisk-linux_{BAZELISK_ARCH}").read()


@pytest.fixture(autouse=True)
def only_the_loopback_mirror(bench, site, monkeypatch):
    for name in [name for name in os.environ if "BAZEL" in name]:
        monkeypatch.delenv(name)
    bench.mirror(rewrites={"https://": f"{site.url}/nowhere/"})


def add_bazel(site, version, text=None):
    program = f"#!/bin/sh\n{text or f'echo bazel {version}'}\n".encode()
    name = f"{version}/bazel-{version}-linux-{BAZEL_ARCH}"
    site.put(f"{name}.sha256", f"{hashlib.sha256(program).hexdigest()}  bazel\n".encode())
    site.put(name, program)
    return site.folder / name


def add_bazelisk(site, program):
    site.put(f"bazelisk/{bazelisk.BAZELISK_VERSION}/bazelisk-linux-{BAZELISK_ARCH}", program)


def test_the_real_bazelisk_launches_a_real_bazel_from_a_mirror(
    bench, site, real_bazelisk, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.delenv("FARM_DOWNLOADS")
        add_bazel(site, "7.7.1", f'exec {shlex.join(bazel_command())} "$@"')
    add_bazelisk(site, real_bazelisk)
    bench.mirror(bazel=site.url)
    workspace = write_tree(tmp_path / "work", {**WORKSPACE, ".bazelversion": b"7.7.1\n"})
    script(workspace / "tools/bazel", 'touch went-through-bazelisk; exec "$BAZEL_REAL" "$@"')

    toolchain = bench.ensure(bazel=ToolSpec(), workspace=workspace)
    site.requests.clear()
    options = ["--batch", f"--output_base={tmp_path}/out", "build", "--noenable_bzlmod"]
    run_with(
        toolchain,
        *toolchain.bazel,
        *options,
        "--experimental_repository_disable_download",
        ":it",
        cwd=workspace,
    )
    assert (workspace / "bazel-bin/greeting").read_text() == "hello\n"
    assert (workspace / "went-through-bazelisk").exists()
    assert (toolchain.bazel_version, site.requests) == ("7.7.1", [])


def test_provision_installs_the_bazel_that_the_edited_source_names(site, project, real_bazelisk):
    add_bazel(site, "7.7.1")
    add_bazelisk(site, real_bazelisk)
    node = {"local": True, "toolchains": str(project.folder / "store")}
    mirrors = {"bazel": site.url, "rewrites": {"https://": f"{site.url}/nowhere/"}}
    project.write("farm.yaml", {"nodes": {"here": node}, "mirrors": mirrors})
    write_tree(project.folder / "source", {**WORKSPACE, ".bazelversion": b"6.1.0\n"})
    edit = {"file": ".bazelversion", "old": "6.1.0", "new": "7.7.1"}
    matrix = {"source": "source", "matrix": {"mode": ["opt"]}, "targets": ["//:it"], "replace": [edit]}
    project.write("matrix.yaml", matrix)
    assert "installing bazel 7.7.1" in project.farm("provision").stderr


def test_a_workspace_chooses_the_version_and_the_mirror_and_the_matrix_overrules_it(bench, site, tmp_path):
    add_bazel(site, "6.1.0")
    add_bazel(site, "6.5.0")
    settings = {
        ".bazelversion": b"\xef\xbb\xbf6.1.0\r\n",
        ".bazeliskrc": f"BAZELISK_BASE_URL={site.url}".encode(),
    }
    workspace = write_tree(tmp_path / "work", settings)
    for want, version in ((ToolSpec(), "6.1.0"), (ToolSpec(version="6.x"), "6.5.0")):
        toolchain = bench.ensure(bazel=want, workspace=workspace)
        assert run_with(toolchain, *toolchain.bazel, cwd=workspace) == f"bazel {version}"
    assert any("no bazelisk" in line for line in bench.said)


def test_a_nodes_own_launcher_is_told_the_version_in_builds_too(bench, tmp_path):
    launcher = script(tmp_path / "launcher", "echo bazel ${USE_BAZEL_VERSION:-9.0.0}")
    toolchain = bench.ensure(bazel=ToolSpec(version="6.5.0", source=str(launcher)))
    assert run_with(toolchain, *toolchain.bazel, cwd=tmp_path) == "bazel 6.5.0"


def test_a_changed_bazel_or_bazelisk_is_refused(bench, site):
    bench.mirror(bazel=site.url)
    add_bazel(site, "7.0.0").write_text("#!/bin/sh\necho changed\n")
    add_bazel(site, "7.1.0")
    add_bazelisk(site, b"#!/bin/sh\n")
    for version, name in (("7.0.0", "bazel-7"), ("7.1.0", "bazelisk-linux")):
        with pytest.raises(FleetError, match=f"{name}.*its checksum is"):
            bench.ensure(bazel=ToolSpec(version=version))


def test_a_failed_default_download_names_conda_and_mirrors(bench):
    with pytest.raises(FleetError) as failure:
        bench.ensure(bazel=ToolSpec())
    assert "from: conda" in failure.value.remedy
    assert "mirrors.bazel" in failure.value.remedy


def test_a_binary_at_a_url_tells_its_own_version_and_a_web_page_is_not_remembered(bench, site):
    url = site.put("fork", b"<html>Log in</html>")
    with pytest.raises(BadInput, match="no program"):
        bench.ensure(bazel=ToolSpec(source=url))
    site.put("fork", b"#!/bin/sh\necho bazel 8.0.0rc2-fork\n")
    assert bench.ensure(bazel=ToolSpec(source=url)).bazel_version == "8.0.0rc2"
