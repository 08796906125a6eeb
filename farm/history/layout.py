"""How a shared history lies in S3, under `PREFIX/v1/`. Pure.

    runs/RUN                     a `SharedRun`, as gzipped JSON
    index/FACET/TIME_RUN         empty; a listing gives the newest first
    logs/RUN/CELL/JOB/PAGE       a log, in pages, of which only the last still grows
    actions/RUN/CELL/NAME        what `farm why` reads
    artifacts/RUN/SHA256
    times/RUN                    the seconds of the actions that the run needed

Every key holds a run's id, and only that run's controller writes it. So writers need no lock.
"""

import gzip
import hashlib
import re
from dataclasses import asdict, dataclass, field

from pydantic import TypeAdapter

from farm.history.activity import RunActivity
from farm.history.origin import SHORT_COMMIT, Origin, RunFilter
from farm.history.records import RunRecord

VERSION = "v1"
LOG_PAGE = 256 << 10
TIMES_FILE = "times.json.gz"
"""In a run's folder."""
_END_OF_TIME = 10**13 - 1
"""In milliseconds. S3 lists keys only in rising order, so the index counts down to this."""


@dataclass(frozen=True)
class SharedLog:
    """This many bytes of this job's log are in the bucket."""

    job: str
    size: int


@dataclass(frozen=True, kw_only=True)
class SharedRun:
    """The bucket holds this about a run. It names a file only once that file has arrived."""

    record: RunRecord
    origin: Origin = field(default_factory=Origin)
    controlled: bool = False
    """It has a controller, which writes this again every few seconds."""
    now: RunActivity = field(default_factory=RunActivity)
    logs: dict[str, SharedLog] = field(default_factory=dict)
    """By cell."""
    actions: dict[str, dict[str, int]] = field(default_factory=dict)
    """By cell, the size of each file."""
    artifacts: tuple[str, ...] = ()
    """Their checksums."""

    def encode(self) -> bytes:
        return gzip.compress(_SHARED_RUN.dump_json(self), compresslevel=3, mtime=0)

    @staticmethod
    def decode(data: bytes) -> "SharedRun":
        run = _SHARED_RUN.validate_json(gzip.decompress(data))
        names = [
            run.record.id,
            *(cell.id for cell in run.record.cells),
            *(it.job for it in run.logs.values()),
        ]
        if not all(map(is_plain_name, [*names, *(name for files in run.actions.values() for name in files)])):
            raise ValueError("a name in it would lead out of its folder")
        return run


_SHARED_RUN = TypeAdapter(SharedRun)


def is_plain_name(name: str) -> bool:
    return name not in (".", "..") and bool(re.fullmatch(r"[^/\x00-\x1f\ud800-\udfff]{1,250}", name))


def run_key(run: str) -> str:
    return f"runs/{run}"


def log_key(run: str, cell: str, job: str, page: int) -> str:
    return f"logs/{run}/{cell}/{job}/{page}"


def actions_key(run: str, cell: str, name: str) -> str:
    return f"actions/{run}/{cell}/{name}"


def artifact_key(run: str, sha256: str) -> str:
    return f"artifacts/{run}/{sha256}"


def times_key(run: str) -> str:
    return f"times/{run}"


def index_of(wanted: RunFilter) -> str:
    """The index that has all the wanted runs, and is likely to have the fewest others."""
    values = asdict(wanted) | {"commit": wanted.commit[:SHORT_COMMIT]}
    order = ["status"] if wanted.status == "running" else ["commit", "matrix", "user", "status"]
    for name in order:
        if values[name]:
            return f"index/{name}/{hashlib.sha256(values[name].encode(errors='replace')).hexdigest()[:16]}/"
    return "index/all/"


def index_key(wanted: RunFilter, run: RunRecord) -> str:
    return f"{index_of(wanted)}{time_path(run.started)}_{run.id}"


def index_keys(run: RunRecord, origin: Origin) -> set[str]:
    facets = [RunFilter(), RunFilter(matrix=run.matrix), RunFilter(status=run.status)]
    facets += [RunFilter(user=origin.user), *(RunFilter(commit=cell.commit or "") for cell in run.cells)]
    return {index_key(facet, run) for facet in set(facets)}


def time_path(started: float) -> str:
    """In folders of about 100 days and a day, since MinIO reads the whole of each folder that it lists."""
    digits = f"{_END_OF_TIME - int(max(0, min(started * 1000, _END_OF_TIME))):013}"
    return f"{digits[:3]}/{digits[3:5]}/{digits[5:]}"


def run_of_index_key(key: str) -> str:
    return key.rpartition("/")[2].partition("_")[2]
