"""Which of a run's nodes can run what a cell has built."""

import time
from collections.abc import Mapping, Sequence

from farm.agent.protocol.host import Facts
from farm.nodes.facts import can_run
from farm.nodes.node import Node
from farm.run.checks.verify import caps_of
from farm.run.context import RunContext
from farm.run.job import PreparedJob
from farm.toolchains.bundles import Progress

CONNECT_PATIENCE = 60.0


def find_gpu_nodes(context: RunContext, job: PreparedJob, progress: Progress) -> list[Node]:
    """A quick cell can be ready before every node has answered, so those are waited for."""
    deadline = time.monotonic() + CONNECT_PATIENCE
    while True:
        connected = dict(context.connected)
        nodes = nodes_that_can_run(caps_of(job), job.node, connected)
        silent = {spec.name for spec in context.fleet.nodes} - {node.name for node in connected}
        if nodes or not silent or time.monotonic() > deadline:
            return nodes
        if silent <= {it.name for it in context.journal.run(context.run).nodes if it.lost}:
            return nodes
        progress("waiting for a node with a GPU")
        time.sleep(0.5)


def nodes_that_can_run(caps: Sequence[str], builder: Node, connected: Mapping[Node, Facts]) -> list[Node]:
    """The builder alone if it can, or else those with its CPU architecture and a GPU for these caps."""
    with_gpu = [node for node, facts in connected.items() if any(can_run(gpu, caps) for gpu in facts.gpus)]
    if not caps or builder in with_gpu:
        return [builder]
    return [node for node in with_gpu if connected[node].arch == connected[builder].arch]
