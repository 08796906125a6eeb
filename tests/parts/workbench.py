"""A local node to provision."""

import subprocess
from dataclasses import replace

from farm.agent.protocol.toolchains import LIST_INSTALLED, REMOVE_UNUSED, UnusedRequest
from farm.config.fleet import Fleet, Mirrors, NodeSpec
from farm.config.tools import ToolchainSpec, ToolSpec
from farm.nodes.node import Node
from farm.toolchains.provision import Provisioner

CONDA_BAZEL = ToolSpec(version="7.7.1", source="conda")
CONDA_CUDA = ToolchainSpec(
    bazel=CONDA_BAZEL, cuda=ToolSpec(version="12.6", source="conda"), cudnn=ToolSpec(version="9")
)


class Workbench:
    def __init__(self, folder, store=None):
        """Without a `store` it has the one that all tests share."""
        self.folder = folder
        self.store = store
        self.mirrors = Mirrors()
        self.said = []
        spec = NodeSpec(name="bench", local=True, root=str(folder / "root"), toolchains=store and str(store))
        self.node = Node.open(spec, Fleet())
        self.bazel = ToolSpec(source=str(script(folder / "bazel", "echo bazel 7.7.1")))
        """One that only tells its version, which saves tests of other tools from installing a JVM."""

    @property
    def provisioner(self):
        return Provisioner(Fleet(mirrors=self.mirrors))

    def mirror(self, **mirrors):
        self.mirrors = replace(self.mirrors, **mirrors)

    def needs(self, **tools):
        return ToolchainSpec(**{"bazel": self.bazel, **tools})

    def installed(self):
        return self.node.call(LIST_INSTALLED, self.node.chosen_store)

    def remove_unused(self, older_than, dry_run):
        return self.node.call(REMOVE_UNUSED, UnusedRequest(self.node.chosen_store, older_than, dry_run))

    def ensure(self, needs=None, workspace=None, **tools):
        needs = needs or self.needs(**tools)
        return self.provisioner.ensure(self.node, needs, workspace=workspace, progress=self.said.append)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def run_with(toolchain, *argv, cwd):
    """Runs a command with no more environment than a build gets."""
    env = {"PATH": ":".join(toolchain.path), "HOME": str(cwd), **toolchain.env}
    done = subprocess.run(argv, env=env, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
