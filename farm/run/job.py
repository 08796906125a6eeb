"""Turns a cell into the job that `farm.agent.job.operations` runs on one node. Pure."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from urllib.parse import urlsplit

from farm.agent.bazel import flags
from farm.agent.bazel.keys import Value, short_hash
from farm.agent.bazel.rc_overrides import Overrides
from farm.agent.bazel.salting import SILO_PROPERTY, plan_salting
from farm.agent.bazel.versions import parse_version
from farm.agent.call import Json
from farm.agent.job.operations import job_folder
from farm.config.tools import Toolchain
from farm.matrix.cell import Build, Cell, GitSource, Step
from farm.nodes.node import Node
from farm.redaction import URL_LOGIN, redact_url, secrets_among
from farm.run.cache_link import for_agent


class Role(Enum):
    OWNER = auto()
    HELPER = auto()
    SHELL = auto()


@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    run: str
    role: Role
    cell: Cell
    build: Build
    tree: str
    node: Node
    toolchain: Toolchain
    remote: flags.Remote
    slots: int
    sharers: int = 0
    """How many nodes share leases, or 0 without them."""
    archive_flags: Sequence[str] = ()
    upstream: Sequence[str] = ()
    """Checksums of the wheels that it is built against."""

    @property
    def folder(self) -> str:
        return job_folder(self.node.root, self.id)

    def request(self) -> Json:
        cell, node = self.cell, self.node
        # A token that changes with every run must not cost the warm workspace.
        source = redact_url(cell.source.url) if isinstance(cell.source, GitSource) else str(cell.source)
        checkout = f"{node.root}/workspaces/{short_hash([cell.matrix, source])}/source"
        python = self.toolchain.variables.get("python.bin")
        env = {name: value for name, value in self.build.env.items() if name != "PATH"}
        return {
            "id": self.id,
            "run": self.run,
            "cell": cell.id,
            "node": lock_name(node),
            "interactive": self.role is Role.SHELL,
            "runner": node.argv("job.runner.main"),
            "launcher": node.argv("bazel.launcher.main"),
            "tree": self.tree,
            "checkout": checkout,
            "workspace": os.path.normpath(f"{checkout}/{cell.workspace}"),
            "env": env | ({"FARM_PYTHON": python} if python else {}),
            "path": f"{python.rpartition('/')[0]}:{self._path}" if python else self._path,
            "bazel": self._bazel(),
            "steps": self._steps(),
            "timeout": cell.timeout,
            "max_disk": node.spec.max_disk,
            "artifacts": self.build.artifacts if self.role is Role.OWNER else [],
            "slots": self._slots,
            "leases": for_agent(self.remote) if self.sharers else None,
            "files": {f"{name}.pem": text for name, text in self.remote.pems.items()},
            "secrets": self.secrets(),
        }

    def secrets(self) -> list[str]:
        build = self.build
        steps = [*build.configure, *build.steps, *build.package, *filter(None, [build.smoke])]
        named = [pair for env in (build.env, *(step.env for step in steps)) for pair in env.items()]
        logins = URL_LOGIN.findall(" ".join([*build.flags, *(value for _, value in named)]))
        named += [(name, value.rpartition(" ")[2]) for name, value in self.remote.headers.items()]
        named += [pair for flag in build.flags for pair in re.findall(r"(?=(?:^|=)([\w-]+)=(.*))", flag)]
        return secrets_among([*named, *(("password", login.rstrip("@")) for login in logins)])

    @property
    def _path(self) -> str:
        asked = [it for it in self.build.env.get("PATH", "").split(":") if it not in ("", "$PATH", "${PATH}")]
        return ":".join([*asked, *self.toolchain.path])

    @property
    def _slots(self) -> int:
        return min(self.slots, flags.asked_jobs(self.build.flags) or self.slots)

    def _bazel(self) -> Json:
        toolchain, remote = self.toolchain, self.remote
        version = parse_version(toolchain.bazel_version)
        salting = plan_salting(
            version,
            self.cell.affects,
            config_file=f"{self.folder}/salts-{{call}}.cfg",
            own_cache=remote.own,
            executor=bool(remote.executor_jobs),
        )
        session = self.id if self.sharers else None
        default = flags.default_flags(
            version, remote, path=self._path, store=toolchain.store, session=session
        )
        final = flags.final_flags(
            version, remote, folder=self.folder, slots=self._slots, sharers=self.sharers
        )
        return {
            "command": toolchain.bazel,
            "version": toolchain.bazel_version,
            "env": dict(toolchain.env),
            "path": self._path,
            "store": toolchain.store,
            "startup_flags": flags.startup_flags(self.node.root),
            "default_flags": [
                *default,
                *flags.download_flags(version, self.build.artifacts),
                *self.archive_flags,
            ],
            "archive_flags": self.archive_flags,
            "flags": self.build.flags,
            "overrides": Overrides(
                logs_in=remote.has_login,
                executor=bool(remote.executor_jobs),
                properties=list(remote.properties) if remote.executor_jobs else [SILO_PROPERTY],
            ),
            "own_host": (urlsplit(remote.url).hostname or "") if remote.has_login else "",
            "final_flags": [*final, *salting.flags],
            "scrubbing": salting.scrubbing,
            "narrowed": salting.narrowed,
            "untracked": salting.untracked,
            "values": self._hidden_values(),
        }

    def _hidden_values(self) -> list[Value]:
        """What can reach the build unseen by Bazel. The node adds the environment and what rc files set."""
        build = self.build
        values = [Value("toolchain", name, value) for name, value in self.toolchain.measures.items()]
        values += [Value("env", "PATH", build.env["PATH"])] if "PATH" in build.env else []
        values += [Value("upstream", "wheels", " ".join(self.upstream))] if self.upstream else []
        if steps := [*build.configure, *build.steps]:
            values += [Value("configure", "", "\n".join(step.script for step in steps))]
            values += [Value("env", name, value) for step in steps for name, value in step.env.items()]
            if python := self.toolchain.variables.get("python.bin"):
                values += [Value("env", "FARM_PYTHON", python)]
        return values

    def _steps(self) -> list[Json]:
        build = self.build
        steps = [_shell_step("configure", step) for step in build.configure]
        if self.role is Role.SHELL:
            return steps
        steps += [self._bazel_step("build", build.targets)] if build.targets else []
        steps += [_shell_step("execution", step) for step in build.steps]
        steps += [self._bazel_step("test", build.tests, "--test_output=errors")] if build.tests else []
        return steps + [_shell_step("package", step) for step in build.package if self.role is Role.OWNER]

    def _bazel_step(self, command: str, targets: Sequence[str], *options: str) -> Json:
        argv = [f"{self.folder}/bin/bazel", command, *options, "--", *targets]
        return _step("execution", f"bazel {command} {' '.join(targets)}", argv)


def lock_name(node: Node) -> Json:
    """Slurm keeps people apart by itself, and local nodes are told apart by their roots alone."""
    return {"node": node.name, "shared": not node.spec.local and not node.spec.slurm_job}


def _shell_step(phase: str, step: Step) -> Json:
    return _step(phase, step.name, ["/bin/sh", "-ec", step.script], step.env, step.timeout)


def _step(
    phase: str, name: str, argv: list[str], env: Mapping[str, str] | None = None, timeout: float | None = None
) -> Json:
    return {"phase": phase, "name": name, "argv": argv, "env": dict(env or {}), "timeout": timeout}
