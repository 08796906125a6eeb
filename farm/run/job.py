"""Turns a cell into the spec of the job that builds it on one node."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from farm.agent.protocol.bazel import BazelSpec, NodeMirror, Reach, Remote, Value
from farm.agent.protocol.jobs import JobSpec, JobStep, LockName
from farm.config.tools import Toolchain
from farm.matrix.cell import Build, Cell, GitSource, Step
from farm.nodes.node import Node
from farm.redaction import redact, redact_url, secrets_in
from farm.system.files import short_hash


class Role(Enum):
    """Whether a job builds its own cell, helps another node with one, or is a person's shell."""

    OWNER = auto()
    HELPER = auto()
    SHELL = auto()


@dataclass(frozen=True, kw_only=True)
class PreparedJob:
    """A cell on a node that has its tools, with every variable filled in."""

    id: str
    run: str
    role: Role
    cell: Cell
    build: Build
    tree: str
    node: Node
    toolchain: Toolchain
    remote: Remote
    slots: int
    sharers: int = 0
    """How many nodes share leases, or 0 without them."""
    shares_compiles: bool
    mirror: NodeMirror
    upstream: Sequence[str] = ()
    """Checksums of the wheels that it is built against."""

    @property
    def inside(self) -> Node:
        """Where its programs run: in the cell's image, or else on the node itself."""
        return self.node.within(self.toolchain.entrance)

    def spec(self) -> JobSpec:
        cell, node, toolchain = self.cell, self.node, self.toolchain
        # A token that changes with every run must not cost the warm workspace.
        source = redact_url(cell.source.url) if isinstance(cell.source, GitSource) else str(cell.source)
        checkout = f"{node.root}/workspaces/{short_hash([cell.matrix, source])}/source"
        python = toolchain.variables.get("python.bin")
        env = {name: value for name, value in self.build.env.items() if name != "PATH"}
        asked = [it for it in self.build.env.get("PATH", "").split(":") if it not in ("", "$PATH", "${PATH}")]
        path = ":".join([*asked, *toolchain.path])
        bazel = BazelSpec(
            command=toolchain.bazel,
            version=toolchain.bazel_version,
            env=dict(toolchain.env),
            path=path,
            store=toolchain.store,
            flags=self.build.flags,
            remote=self.remote,
            mirror=self.mirror,
            values=self._hidden_values(),
            affects={name: Reach(**vars(scope)) for name, scope in cell.affects.items()},
            steps="\n".join(step.script for step in (*self.build.configure, *self.build.steps)),
        )
        return JobSpec(
            id=self.id,
            run=self.run,
            cell=cell.id,
            lock=lock_name(node),
            interactive=self.role is Role.SHELL,
            tree=self.tree,
            checkout=checkout,
            workspace=os.path.normpath(f"{checkout}/{cell.workspace}"),
            env=env | ({"FARM_PYTHON": python} if python else {}),
            path=f"{python.rpartition('/')[0]}:{path}" if python else path,
            bazel=bazel,
            steps=self._steps(),
            artifacts=self.build.artifacts if self.role is Role.OWNER else [],
            timeout=cell.timeout,
            max_disk=node.spec.max_disk,
            slots=min(self.slots, asked_jobs(self.build.flags) or self.slots),
            sharers=self.sharers,
            secrets=self.secrets(),
            shares_compiles=self.shares_compiles,
            helper=self.role is Role.HELPER,
        )

    def secrets(self) -> list[str]:
        build = self.build
        steps = [*build.configure, *build.steps, *build.package, *filter(None, [build.smoke])]
        named = [pair for env in (build.env, *(step.env for step in steps)) for pair in env.items()]
        named += [(name, value.rpartition(" ")[2]) for name, value in self.remote.headers.items()]
        named += [pair for flag in build.flags for pair in re.findall(r"(?=(?:^|=)([\w-]+)=(.*))", flag)]
        return secrets_in(named, [*build.flags, *(step.script for step in steps)])

    def _hidden_values(self) -> list[Value]:
        """What can reach the build unseen by Bazel. The node adds the environment and what rc files set."""
        build = self.build
        values = [Value("toolchain", name, value) for name, value in self.toolchain.measures.items()]
        values += [Value("env", "PATH", build.env["PATH"])] if "PATH" in build.env else []
        values += [Value("upstream", "wheels", " ".join(self.upstream))] if self.upstream else []
        if steps := [*build.configure, *build.steps]:
            values += [Value("env", name, value) for step in steps for name, value in step.env.items()]
            if python := self.toolchain.variables.get("python.bin"):
                values += [Value("env", "FARM_PYTHON", python)]
        return values

    def _steps(self) -> list[JobStep]:
        build = self.build
        steps = [_shell_step("configure", step) for step in build.configure]
        if self.role is Role.SHELL:
            return steps
        steps += [_bazel_step("build", build.targets)] if build.targets else []
        steps += [_shell_step("execution", step) for step in build.steps]
        steps += [_bazel_step("test", build.tests, "--test_output=errors")] if build.tests else []
        return steps + [_shell_step("package", step) for step in build.package if self.role is Role.OWNER]


def lock_name(node: Node) -> LockName:
    return LockName(node.name, shared=node.spec.is_open_to_others)


def asked_jobs(flags: Sequence[str]) -> int | None:
    """A cell's own `--jobs`. farm sets that flag itself, so it takes the number as a limit on the slots."""
    found = re.findall(r"(?:^|\0)(?:--jobs[=\0]|-j\0)([1-9]\d{0,4})(?=\0|$)", "\0".join(flags))
    return int(found[-1]) if found else None


def _shell_step(phase: str, step: Step) -> JobStep:
    return JobStep(phase, redact(step.name), ["/bin/sh", "-ec", step.script], dict(step.env), step.timeout)


def _bazel_step(command: str, targets: Sequence[str], *options: str) -> JobStep:
    return JobStep(
        "execution", f"bazel {command} {' '.join(targets)}", ["bazel", command, *options, "--", *targets]
    )
