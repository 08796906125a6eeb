"""Does the same work on many nodes at once. One that fails does not hold up the others."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

from farm.config.fleet import Fleet, NodeSpec
from farm.errors import FarmError, NodeLost
from farm.nodes.node import Node

AT_ONCE = 64

Result = TypeVar("Result")


def on_each_node(
    specs: Sequence[NodeSpec], fleet: Fleet, work: Callable[[Node], Result], timeout: float | None = None
) -> dict[str, Result | FarmError]:
    """By node name, in the order of `specs`."""
    futures: dict[str, Future[Result]] = {spec.name: Future() for spec in specs}
    room = threading.Semaphore(AT_ONCE)

    def visit_one(spec: NodeSpec) -> None:
        try:
            with contextlib.closing(Node.open(spec, fleet)) as node:
                result = work(node)
            futures[spec.name].set_result(result)
        except Exception as error:
            futures[spec.name].set_exception(error)
        finally:
            room.release()

    # An executor's threads are waited for at exit, so Ctrl-C would hang on a node that does not answer.
    for spec in specs:
        room.acquire()
        threading.Thread(target=visit_one, args=[spec], daemon=True).start()
    wait(futures.values(), timeout)
    return {name: _outcome(future) for name, future in futures.items()}


def _outcome(future: Future[Result]) -> Result | FarmError:
    try:
        return future.result(0)
    except TimeoutError:
        return NodeLost("it did not answer in time")
    except FarmError as error:
        return error
