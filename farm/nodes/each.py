"""Does the same work on many nodes at once. One that fails does not hold up the others."""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

from farm.config.fleet import Fleet, NodeSpec
from farm.errors import FarmError, NodeLost
from farm.nodes.node import Node
from farm.parallel import fan_out

AT_ONCE = 64

Result = TypeVar("Result")


def on_each_node(
    specs: Sequence[NodeSpec], fleet: Fleet, work: Callable[[Node], Result], timeout: float | None = None
) -> dict[str, Result | FarmError]:
    """By node name, in the order of `specs`."""

    def visit(spec: NodeSpec) -> Result:
        with contextlib.closing(Node.open(spec, fleet)) as node:
            return work(node)

    futures = fan_out(visit, specs, AT_ONCE)
    wait(futures, timeout)
    return {spec.name: _outcome(future) for spec, future in zip(specs, futures, strict=True)}


def _outcome(future: Future[Result]) -> Result | FarmError:
    try:
        return future.result(0)
    except TimeoutError:
        return NodeLost("it did not answer in time")
    except FarmError as error:
        return error
