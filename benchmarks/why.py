"""Costs and comparison on made-up compact logs of TensorFlow's size, beside only decoding the same logs.

python -m benchmarks.why
"""

import hashlib
import random
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import zstandard
from google.protobuf import proto

from farm.cache.wire.execution_log_pb2 import ExecLogEntry
from farm.history.journal import Journal
from farm.history.records import CellRecord, RunRecord
from farm.why.compare import load_build
from farm.why.costs import add_costs
from farm.why.differences import find_obstacles
from farm.why.execution_log import COMPACT, _entries

ACTIONS = 30_000
FLAGS = [f"-Iexternal/library{n}/include" for n in range(150)]


def entries(cell: str) -> Iterator[ExecLogEntry]:
    """Each library reads three sources, and all those of four earlier ones. The cells differ in one."""
    choose = random.Random(1).randrange
    for n in range(1, ACTIONS + 1):
        first = n * 5
        for id, path in enumerate(
            [f"lib/{n}.h", f"lib/{n}.inc", f"lib/{n}.cc", f"bazel-out/k8-opt/bin/{n}.o"], first
        ):
            content = path + (cell if path == "lib/40.h" else "")
            yield ExecLogEntry(id=id, file={"path": path, "digest": {"hash": _hash(content)}})
        below = [choose(1, n) * 5 + 4 for _ in range(4)] if n > 1 else []
        yield ExecLogEntry(id=first + 4, input_set={"input_ids": range(first, first + 3), "set_ids": below})
        spawn = ExecLogEntry.Spawn(
            args=[*FLAGS, f"lib/{n}.cc"], input_set_id=first + 4, outputs=[{"id": first + 3}]
        )
        spawn.target, spawn.digest.hash = f"//lib:{n}", _hash(f"{cell}{n}")
        spawn.metrics.execution_wall_time.seconds = 9
        yield ExecLogEntry(spawn=spawn)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def decode(logs: list[Path]) -> None:
    for log in logs:
        with zstandard.open(log, "rb") as stream:
            for entry in _entries(stream):
                ExecLogEntry.FromString(entry)


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    cells = tuple(CellRecord(id=id, matrix="m", values={}) for id in "ab")
    run = RunRecord(id="run", matrix="m", started=0, out="", cells=cells)
    with tempfile.TemporaryDirectory() as home, closing(Journal(Path(home))) as journal:
        logs = [journal.cell_folder(run.id, cell.id) / f"actions-1{COMPACT}" for cell in cells]
        for cell, log in zip(cells, logs, strict=True):
            log.parent.mkdir(parents=True)
            with zstandard.open(log, "wb") as stream:
                for entry in entries(cell.id):
                    proto.serialize_length_prefixed(entry, stream)
        floor = cpu_seconds(lambda: decode(logs))
        print(f"two cells of {ACTIONS:,} actions; decoding alone takes {floor:.1f} CPU s")
        jobs = {
            "costs": lambda: add_costs(journal, run),
            "why": lambda: find_obstacles(*(load_build(journal, run, cell) for cell in cells[:2])),
        }
        for name, job in jobs.items():
            seconds = cpu_seconds(job)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{name:6}{seconds:5.1f} CPU s {seconds / floor:5.1f} times decoding {peak:5.0f} MiB")


if __name__ == "__main__":
    main()
