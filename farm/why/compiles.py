"""What the compilers' wrappers saw in a cell: which compiles were shared, and why the others were not."""

import gzip
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from farm.agent.protocol.jobs import CompileRecord
from farm.agent.protocol.operation import typed
from farm.history.records import Compiles, Obstacle
from farm.system.files import from_json

EXAMPLES = 3
MOST_REASONS = 20


def read_compiles(cell_folder: Path) -> list[CompileRecord]:
    """Of every attempt, those of helpers included. A file that did not arrive whole counts as empty."""
    records = []
    for file in sorted(cell_folder.glob("compiles-*.json.gz")):
        try:
            records += [typed(CompileRecord, it) for it in from_json(gzip.decompress(file.read_bytes()))]
        except (OSError, EOFError, zlib.error, ValueError):
            continue
    return records


def tally_compiles(records: Sequence[CompileRecord]) -> Compiles:
    ran, shared = ([it for it in records if it.source and it.shared is side] for side in (False, True))
    reasons = (
        Obstacle(reason=it.why, actions=1, seconds=it.seconds, examples=(_text(it.source),)) for it in ran
    )
    return Compiles(
        run=len(ran),
        shared=len(shared),
        seconds=round(sum(it.seconds for it in ran), 3),
        saved_seconds=round(sum(it.seconds for it in shared), 3),
        ran_alone=sum(it.ran_alone for it in records),
        peak_bytes=max((it.peak for it in records), default=0),
        not_shared=_by_reason(reasons),
    )


def add_up(each: Iterable[Compiles]) -> Compiles:
    """For a whole run."""
    cells = list(each)
    return Compiles(
        run=sum(it.run for it in cells),
        shared=sum(it.shared for it in cells),
        seconds=round(sum(it.seconds for it in cells), 3),
        saved_seconds=round(sum(it.saved_seconds for it in cells), 3),
        ran_alone=sum(it.ran_alone for it in cells),
        peak_bytes=max((it.peak_bytes for it in cells), default=0),
        not_shared=_by_reason(reason for it in cells for reason in it.not_shared),
    )


def _by_reason(obstacles: Iterable[Obstacle]) -> tuple[Obstacle, ...]:
    groups = defaultdict(list)
    for obstacle in sorted(obstacles, key=lambda it: -it.seconds):
        groups[_text(obstacle.reason)].append(obstacle)
    joined = (
        Obstacle(
            reason=reason,
            actions=sum(it.actions for it in group),
            seconds=round(sum(it.seconds for it in group), 3),
            examples=tuple(dict.fromkeys(name for it in group for name in it.examples))[:EXAMPLES],
        )
        for reason, group in groups.items()
    )
    return tuple(sorted(joined, key=lambda it: -it.seconds)[:MOST_REASONS])


def _text(name: str) -> str:
    """A file's name may hold any bytes, and the history only Unicode."""
    return name.encode(errors="replace").decode()
