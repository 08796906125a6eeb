"""Brings a node to what a cell needs, and says what a build there will see."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from farm.agent.call import Json
from farm.config.fleet import Fleet
from farm.config.tools import VARIABLES, Toolchain, ToolchainSpec, ToolSpec
from farm.nodes.node import Node
from farm.toolchains.bundles import Order, Progress
from farm.toolchains.compatibility import release
from farm.toolchains.downloads import Downloads
from farm.toolchains.environments import build_environment, clean_environment
from farm.toolchains.together import together
from farm.toolchains.tools import Tools


def _silent(text: str) -> None:
    pass


class Provisioner:
    """What it remembers is in the user's downloads and the nodes' stores, behind file locks."""

    def __init__(self, fleet: Fleet, *, refresh: bool = False) -> None:
        """`refresh` looks up again what `12.6` or `numpy` stands for, which is otherwise remembered."""
        self._mirrors = fleet.mirrors
        self.downloads = Downloads(fleet.mirrors.rewrites, refresh=refresh)

    def ensure(
        self, node: Node, needs: ToolchainSpec, *, workspace: Path | None = None, progress: Progress = _silent
    ) -> Toolchain:
        """`workspace` is the source folder on the controller, which may say which Bazel it wants."""
        tools = Tools(node, needs, workspace, self._mirrors, self.downloads, progress)
        site = tools.site
        jobs = [tools.bazel, tools.compilers, tools.programs, tools.cells_python]
        bazel, (toolkit, compilers), programs, environment = together(jobs, site.abandon)

        request = {"store": site.store, "pins": site.used, "toolkit": toolkit, "compilers": compilers}
        request |= {"programs": programs, "native_cpu": needs.native_cpu}
        seen = node.call_untyped("toolchains.assemble.assemble", request)

        described = {part["tool"]: {**part, "home": seen["toolkit"]} for part in toolkit}
        if needs.cuda and needs.cuda.version and len(release(needs.cuda.version)) > 2:
            described["cuda"]["version"] = needs.cuda.version  # A toolkit's files do not state its update.
        described |= {tool: {**facts, "binutils": seen["binutils"]} for tool, facts in compilers.items()}
        described |= {"programs": {"bin": seen["programs"]}} if programs else {}
        described |= {"python": {**environment, "home": site.path(environment)}} if environment else {}
        return Toolchain(
            store=site.store,
            bazel=tuple(bazel["command"]),
            bazel_version=bazel["version"],
            path=tuple(seen["path"]),
            env=_env(described, needs),
            variables={f"{t}.{name}": facts[name] for t, facts in described.items() for name in VARIABLES[t]},
            measures=seen["measures"],
            fingerprint=hashlib.sha256(json.dumps(seen["measures"], sort_keys=True).encode()).hexdigest()[
                :16
            ],
        )

    def missing(self, node: Node, needs: ToolchainSpec, *, workspace: Path | None = None) -> list[Order]:
        """What `ensure` would install. It downloads and installs nothing."""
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
        only_python = ToolchainSpec(python=needs.python or ToolSpec())
        tools = Tools(node, only_python, None, self._mirrors, self.downloads, progress)
        base = tools.python()
        pip = tools.pip(base)
        lender = tools.site.installed(build_environment(base, needs, pip)) or tools.environment(base)
        with clean_environment(tools.site, base, lender, needs, wheels, packages, pip) as python:
            yield python


def _env(described: Mapping[str, Json], needs: ToolchainSpec) -> dict[str, str]:
    compiler = described.get("clang" if needs.clang and not needs.gcc else "gcc")
    # With no compiler, Bazel's search for one would fail even a build that needs none.
    env = {"CC": compiler["bin"]} if compiler else {"BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN": "1"}
    if "cuda" in described:
        env |= dict.fromkeys(["CUDA_HOME", "CUDA_PATH"], described["cuda"]["home"])
    return env
