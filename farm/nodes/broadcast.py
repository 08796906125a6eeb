"""Runs one command on many nodes at once."""

import contextlib
import queue
from collections.abc import Generator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass

from farm.config.fleet import Fleet, NodeSpec
from farm.errors import FarmError, FleetError
from farm.nodes.transports.transport import Process, connect
from farm.parallel import fan_out

LONGEST_LINE = 1 << 20
"""A longer one is split."""
TICK = 0.1


@dataclass(frozen=True, kw_only=True)
class Report:
    """News from one node: that it has started, lines of output, or how it ended."""

    node: str
    lines: Sequence[bytes] = ()
    outcome: int | FarmError | None = None


def broadcast(
    specs: Sequence[NodeSpec], fleet: Fleet, argv: Sequence[str], at_once: int
) -> Generator[Report | None, None, None]:
    """Reports as they come, and None at each quiet moment. Closing the generator ends the commands."""
    reports: queue.Queue[Report] = queue.Queue(maxsize=256)
    running: set[Process] = set()

    def work(spec: NodeSpec) -> None:
        outcome: int | FarmError
        try:
            outcome = run(spec)
        except FarmError as error:
            outcome = error
        except (OSError, ValueError) as error:
            outcome = FleetError(str(error), remedy="A lower --parallel needs fewer open files.")
        reports.put(Report(node=spec.name, outcome=outcome))

    def run(spec: NodeSpec) -> int:
        merged = ["sh", "-c", 'exec "$@" 2>&1', "sh", *argv]
        with (
            contextlib.closing(connect(spec, fleet)) as connection,
            contextlib.closing(connection.start(merged)) as process,
        ):
            running.add(process)
            try:
                process.close_input()
                reports.put(Report(node=spec.name))
                for lines in _lines(process):
                    reports.put(Report(node=spec.name, lines=lines))
                status, stderr = process.wait()
            finally:
                running.discard(process)
        reports.put(Report(node=spec.name, lines=stderr.splitlines()))
        return status if status >= 0 else 128 - status

    futures = fan_out(work, specs, at_once)
    unfinished = len(specs)
    try:
        while unfinished:
            try:
                report = reports.get(timeout=TICK)
            except queue.Empty:
                yield None
            else:
                unfinished -= report.outcome is not None
                yield report
    finally:
        for future in futures:
            future.cancel()
        wait(fan_out(lambda process: process.close(), running.copy(), at_once))


def _lines(process: Process) -> Generator[list[bytes], None, None]:
    rest = b""
    while block := process.read(1 << 16):
        *lines, rest = (rest + block).split(b"\n")
        if len(rest) >= LONGEST_LINE:
            lines, rest = [*lines, rest], b""
        yield lines
    if rest:
        yield [rest]
