"""Brings a node to what a cell needs, and says what a build there will see."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.agent.protocol import toolchains
from farm.config.fleet import Fleet
from farm.config.tools import VARIABLES, Toolchain, ToolchainSpec, ToolSpec
from farm.nodes.node import Node
from farm.parallel import together
from farm.toolchains.bundles import Order, Progress
from farm.toolchains.compatibility import release
from farm.toolchains.downloads import Downloads
from farm.toolchains.environments import build_environment, clean_environment
from farm.toolchains.tools import Tools


def _silent(text: str) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Kit:
    """The tools that were chosen for a cell, and are on its node."""

    node: Node
    needs: ToolchainSpec
    bazel: toolchains.Tool
    request: toolchains.AssemblyRequest
    python_variables: Mapping[str, str]

    def assemble(self) -> Toolchain:
        """Joins them into one PATH, and measures them as they are now."""
        seen = self.node.call(toolchains.ASSEMBLE, self.request)
        variables = {**_variables(self.request, seen, self.needs), **self.python_variables}
        return Toolchain(
            store=self.request.store,
            bazel=tuple(self.bazel.command),
            bazel_version=self.bazel.version,
            path=tuple(seen.path),
            env=_env(variables, self.needs),
            variables=variables,
            measures=seen.measures,
            fingerprint=hashlib.sha256(json.dumps(seen.measures, sort_keys=True).encode()).hexdigest()[:16],
            entrance=self.node.entrance,
        )


class Provisioner:
    """What it remembers is in the user's downloads and the nodes' stores, behind file locks."""

    def __init__(self, fleet: Fleet, *, refresh: bool = False, compiler_cache: bool = True) -> None:
        """`refresh` looks up again what `12.6` or `numpy` stands for, which is otherwise remembered."""
        self._mirrors = fleet.mirrors
        self.wraps_compilers = compiler_cache and not fleet.remote_execution
        self.downloads = Downloads(fleet.mirrors.rewrites, refresh=refresh)

    def ensure(
        self, node: Node, needs: ToolchainSpec, *, workspace: Path | None = None, progress: Progress = _silent
    ) -> Toolchain:
        """`workspace` is the source folder on the controller, which may say which Bazel it wants."""
        return self.install(node, needs, workspace, progress).assemble()

    def install(self, node: Node, needs: ToolchainSpec, workspace: Path | None, progress: Progress) -> Kit:
        tools = Tools(node, needs, workspace, self._mirrors, self.downloads, progress)
        site = tools.site
        jobs: list[Callable[[], Any]] = [tools.bazel, tools.compilers, tools.programs, tools.cells_python]
        bazel, (toolkit, compilers), programs, python = together(jobs, site.abandon)
        image = tools.image.digest if tools.image else ""
        request = toolchains.AssemblyRequest(
            site.store, site.used, toolkit, compilers, programs, needs.native_cpu, self.wraps_compilers, image
        )
        facts = {**python._asdict(), "home": site.path(python.name)} if python else {}
        variables = {f"python.{name}": facts[name] for name in VARIABLES["python"] if python}
        return Kit(node=site.node, needs=needs, bazel=bazel, request=request, python_variables=variables)

    def missing(self, node: Node, needs: ToolchainSpec, *, workspace: Path | None = None) -> list[Order]:
        """What `ensure` would install. It downloads and installs nothing but an image."""
        return Tools(node, needs, workspace, self._mirrors, self.downloads, _silent).missing()

    @contextlib.contextmanager
    def clean_python(
        self,
        node: Node,
        needs: ToolchainSpec,
        wheels: Sequence[Path],
        *,
        packages: Sequence[str] = (),
        progress: Progress = _silent,
    ) -> Iterator[str]:
        """A `python` on the node that has `wheels`, `needs.wheels`, `packages` and their dependencies.

        `needs.packages` are not installed for their own sake, but their versions hold.
        """
        only_python = ToolchainSpec(python=needs.python or ToolSpec(), image=needs.image, pins=needs.pins)
        tools = Tools(node, only_python, None, self._mirrors, self.downloads, progress)
        base = tools.python()
        pip = tools.pip(base)
        lender = tools.site.installed(build_environment(base, needs, pip)) or tools.environment(base)
        with clean_environment(tools.site, base, lender, needs, wheels, packages, pip) as python:
            yield python


def _variables(
    tools: toolchains.AssemblyRequest, seen: toolchains.Assembly, needs: ToolchainSpec
) -> dict[str, str]:
    variables = {"programs.bin": seen.programs} if seen.programs else {}
    for tool in (part.tool for part in tools.toolkit):
        variables |= {f"{tool.tool}.home": seen.toolkit, f"{tool.tool}.version": tool.version}
    if needs.cuda and needs.cuda.version and len(release(needs.cuda.version)) > 2:
        variables["cuda.version"] = needs.cuda.version  # A toolkit's files do not state its update.
    for name, it in tools.compilers.items():
        variables |= {
            f"{name}.bin": seen.compilers[name],
            f"{name}.binutils": seen.binutils,
            f"{name}.version": it.version,
        }
    return variables


def _env(variables: Mapping[str, str], needs: ToolchainSpec) -> dict[str, str]:
    compiler = variables.get("clang.bin" if needs.clang and not needs.gcc else "gcc.bin")
    # With no compiler, Bazel's search for one would fail even a build that needs none.
    env = {"CC": compiler} if compiler else {"BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN": "1"}
    if home := variables.get("cuda.home"):
        env |= {"CUDA_HOME": home, "CUDA_PATH": home}
    return env
