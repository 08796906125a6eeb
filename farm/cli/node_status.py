"""What `farm nodes` shows of a node."""

from dataclasses import dataclass

from farm.agent.protocol.jobs import LIST_JOBS, RunningJob
from farm.config.tools import VARIABLES
from farm.nodes.facts import Facts, measure_facts
from farm.nodes.node import Node
from farm.toolchains.store import Installed, installed

TOOLS = frozenset({"bazel", *VARIABLES})
"""The store also holds what farm makes from these, such as virtual environments."""


@dataclass(frozen=True, kw_only=True)
class NodeStatus:
    """What a node has, and what it is working on."""

    facts: Facts
    jobs: int
    toolchains: tuple[Installed, ...]
    work: tuple[RunningJob, ...]


def read_status(node: Node) -> NodeStatus:
    facts = measure_facts(node)
    return NodeStatus(
        facts=facts,
        jobs=node.spec.jobs or facts.default_jobs,
        toolchains=tuple(tool for tool in installed(node) if tool.name in TOOLS),
        work=tuple(node.call(LIST_JOBS, None)),
    )
