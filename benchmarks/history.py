"""What listing runs costs as the history grows: `python -m benchmarks.history [FEW MANY]`.

Both sizes lie in one MinIO, and in two journals. They are timed in turns, so that a busy machine slows both.
"""

import contextlib
import dataclasses
import io
import statistics
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from farm.history import layout
from farm.history.journal import Journal
from farm.history.layout import SharedRun
from farm.history.origin import Origin
from farm.history.records import Status
from farm.history.shared import FRESH_FOR
from tests.parts.history import START, matrix_run
from tests.parts.minio import Minio, minio
from tests.parts.project import Project
from tests.parts.site import Site

AXES = {"compute_cap": ["7.5", "9.0"], "mode": ["opt", "dbg"], "python": ["3.10", "3.12"]}
SIZES = (5_000, 50_000)
APART = 600
TRIES = 9
MOST = 2.0


def made_up_run(number: int) -> SharedRun:
    """One in a hundred is of a rare matrix, and one in ten failed."""
    run = matrix_run(AXES, id=f"run-{number}", started=START + APART * number)
    status = Status.PASSED if number % 10 else Status.FAILED
    run = dataclasses.replace(run, matrix="kernels" if number % 100 else "rare", status=status)
    return SharedRun(record=run, origin=Origin(folder="/project", user=f"user{number % 7}", host="host"))


def fill(s3: Minio, prefix: str, journal: Journal, count: int) -> None:
    """With the records and indexes that controllers write. MinIO unpacks a tar, which saves the requests."""
    unpack = {"snowball-auto-extract": "true"}
    for first in range(0, count, 250):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w") as tar:
            for run in map(made_up_run, range(first, min(count, first + 250))):
                journal.save_run(run.record)
                journal.save_origin(run.record, run.origin)
                objects = dict.fromkeys(layout.index_keys(run.record, run.origin), b"")
                for key, body in (objects | {layout.run_key(run.record.id): run.encode()}).items():
                    entry = tarfile.TarInfo(f"{prefix}/{layout.VERSION}/{key}")
                    entry.size = len(body)
                    tar.addfile(entry, io.BytesIO(body))
        s3.client.put_object(Bucket=s3.bucket, Key="runs.tar", Body=data.getvalue(), Metadata=unpack)


def questions(project: Project, count: int) -> dict[str, Callable[[], None]]:
    """Each checks its answer."""
    site, middle = Site(project), count // 2

    def page(path: str, newest: int) -> Callable[[], None]:
        def ask() -> None:
            assert f'"/runs/run-{newest}"' in site.text(path)

        return ask

    def runs() -> None:
        assert project.farm("runs").stdout.splitlines()[1].startswith(f"run-{count - 1} ")

    return {
        "farm runs": runs,
        "the list page": page("/", count - 1),
        "the page of a rare matrix": page("/?matrix=rare", (count - 1) // 100 * 100),
        "a page half-way back": page(f"/?before={START + APART * middle}", middle - 1),
    }


def seconds(ask: Callable[[], None]) -> float:
    time.sleep(FRESH_FOR)  # So that the server reads every record again.
    started = time.perf_counter()
    ask()
    return time.perf_counter() - started


def main() -> int:
    sizes, worst = tuple(map(int, sys.argv[1:])) or SIZES, 0.0
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        s3 = stack.enter_context(minio(folder / "minio"))
        asked: dict[str, list[dict[str, Callable[[], None]]]] = {"in S3": [], "in FARM_HOME": []}
        for count in sizes:
            fresh, alone = (
                stack.enter_context(Project(folder / f"{it}-{count}")) for it in ("fresh", "alone")
            )
            with contextlib.closing(Journal(alone.home)) as journal:
                fill(s3, str(count), journal, count)
            fresh.env |= s3.env
            fresh.write("farm.yaml", {"history": f"s3://{s3.bucket}/{count}"})
            asked["in S3"].append(questions(fresh, count))
            asked["in FARM_HOME"].append(questions(alone, count))
        print(f"Runs of 8 cells: {sizes[0]} and {sizes[1]}. Medians of {TRIES}, in wall time.")
        for place, (few, many) in asked.items():
            for name in few:
                tries = [(seconds(few[name]), seconds(many[name])) for _ in range(TRIES)]
                small, large = map(statistics.median, zip(*tries, strict=True))
                worst = max(worst, large / small)
                print(
                    f"{name + ', ' + place:42} {small:6.3f} s {large:6.3f} s  {large / small:.2f}x",
                    flush=True,
                )
    print(f"the worst ratio is {worst:.2f}, and the target under {MOST}")
    return worst >= MOST


if __name__ == "__main__":
    sys.exit(main())
