"""Real Bazel for tests, from conda-forge through farm's own installer."""

import contextlib
import functools
import re
import tempfile
from pathlib import Path

from farm.config.fleet import Fleet, NodeSpec
from farm.config.tools import ToolchainSpec, ToolSpec
from farm.nodes.node import Node
from farm.toolchains.provision import Provisioner
from tests.parts.conda import DOWNLOADS


def bazel_command(version="7.7.1"):
    """An argv prefix for Bazel 4.2.2, 5.4.1, 6.5.0, 7.7.1 or 9.0.0. More startup options may follow it."""
    return list(_toolchain(version).bazel)


@functools.cache
def _toolchain(version):
    with tempfile.TemporaryDirectory() as root:
        spec = NodeSpec(name="local", local=True, root=root, toolchains=str(DOWNLOADS / "toolchains"))
        fleet = Fleet(nodes=(spec,))
        with contextlib.closing(Node.open(spec, fleet)) as node:
            return Provisioner(fleet).ensure(
                node, ToolchainSpec(bazel=ToolSpec(version=version, source="conda"))
            )


def built_in_modules(version):
    """The versions, by name, of the modules that this Bazel adds to every workspace."""
    (install_base,) = [
        it.partition("=")[2] for it in bazel_command(version) if it.startswith("--install_base=")
    ]
    text = (Path(install_base) / "embedded_tools/MODULE.bazel").read_text()
    return dict(re.findall(r'bazel_dep\(name = "([^"]+)", version = "([^"]+)"(?!.*repo_name = None)', text))


def offline_workspace(workspace, version):
    """Makes `workspace` one in which this Bazel builds Starlark rules with no network. Returns its flags."""
    major = int(version.split(".")[0])
    (workspace / "WORKSPACE").touch()
    (workspace / "platform").mkdir(exist_ok=True)
    (workspace / "platform/BUILD").write_text('platform(name = "platform")\n')
    flags = ["--host_platform=//platform", "--platforms=//platform"]
    if major < 9:
        return [*flags, "--experimental_repository_disable_download", *["--noenable_bzlmod"] * (major == 7)]
    overrides = []
    for name in built_in_modules(version):
        (workspace / "modules" / name).mkdir(parents=True, exist_ok=True)
        (workspace / "modules" / name / "MODULE.bazel").write_text(f'module(name = "{name}")\n')
        overrides.append(f'local_path_override(module_name = "{name}", path = "modules/{name}")\n')
    (workspace / "MODULE.bazel").write_text("".join(overrides))
    return [*flags, "--repository_disable_download", f"--registry=file://{workspace}", "--lockfile_mode=off"]
