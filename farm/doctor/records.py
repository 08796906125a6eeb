"""What the doctor saw, and what it makes of it."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from farm.agent.protocol.host import Facts, Host
from farm.agent.protocol.images import Hindrance
from farm.config.fleet import NodeSpec
from farm.config.tools import Toolchain, ToolchainSpec
from farm.errors import FarmError
from farm.preflight.problem import Problem


class Severity(enum.StrEnum):
    """How much a finding matters."""

    ERROR = "error"
    """A build would fail."""
    WARNING = "warning"
    """A build might fail, or would be slower or less checked than it could be."""
    NOTE = "note"


@dataclass(frozen=True, kw_only=True)
class Advice:
    """One thing that the doctor found, with what to do about it."""

    severity: Severity
    check: str
    cause: str
    remedy: str = ""
    nodes: tuple[str, ...] = ()
    """Empty for the controller, or the fleet as a whole."""

    @staticmethod
    def of(problem: Problem, node: str = "") -> "Advice":
        return Advice(
            severity=Severity.ERROR if problem.fatal else Severity.WARNING,
            check=problem.check,
            cause=problem.cause_on(node),
            remedy=problem.error.remedy,
        )


def error(check: str, cause: str, remedy: str = "") -> Advice:
    return Advice(severity=Severity.ERROR, check=check, cause=cause, remedy=remedy)


def warning(check: str, cause: str, remedy: str = "", nodes: tuple[str, ...] = ()) -> Advice:
    return Advice(severity=Severity.WARNING, check=check, cause=cause, remedy=remedy, nodes=nodes)


def note(check: str, cause: str, remedy: str = "") -> Advice:
    return Advice(severity=Severity.NOTE, check=check, cause=cause, remedy=remedy)


@dataclass(frozen=True, kw_only=True)
class NotInstalled:
    """A toolchain that cannot be measured, because these tools are still to be installed."""

    titles: tuple[str, ...]


Readiness = Toolchain | NotInstalled | FarmError


@dataclass(frozen=True, kw_only=True)
class Examination:
    """All that was seen on one node, for the checks to judge."""

    spec: NodeSpec
    facts: Facts
    host: Host
    installed_cuda: tuple[str, ...] = ()
    toolchains: Mapping[ToolchainSpec, Readiness] = field(default_factory=dict)
    """For the work that could come to this node."""
    problems: Sequence[Problem] = ()
    """What a build would find here before it starts."""
    unreachable: Mapping[str, str] = field(default_factory=dict)
    """Why the node cannot use a service, by the service's key in farm.yaml."""
    cache_lacks_leases: bool = False
    no_images: Hindrance | None = None
