"""Removes from a node's root what farm made and has not used lately.

A root may be a folder that holds other things too, so only names and marks that are farm's own count.
"""

import contextlib
import math
import os
import re
import time
from typing import Dict, Iterable, Iterator, List, Optional, Set, Tuple

from farm.agent.bazel import servers
from farm.agent.host import node_lock
from farm.agent.protocol.host import SWEEP, SweepRequest, Swept
from farm.agent.protocol.operation import Call
from farm.system import files

RESULTS_WAIT = 7 * 86400
"""Whatever is asked, results that no controller has fetched wait this long for `farm resume`."""

SHORT_HASH = r"[0-9a-f]{20}"
BLOB = r"[0-9a-f]{64}(\.\d+\.partial)?"


@SWEEP.serves
def sweep(request: SweepRequest, call: Call[None]) -> Optional[Swept]:
    with node_lock.held([os.path.join(call.root, "busy.lock")]) as free:
        if not free:
            return None
        cutoff = time.time() - request.older_than
        jobs = list(_jobs(call.root))
        awaited = [job for job in jobs if _is_awaited(job)]
        unused = _find_unused(call.root, cutoff, [job for job in jobs if job not in awaited])
        freed = files.Freed()
        by_kind = {kind: sum(map(freed.by, paths)) for kind, paths in unused.items() if paths}
        if not request.dry_run:
            _remove(unused)
        return Swept(by_kind, len(awaited))


def keep_under_limit(root: str, limit: Optional[int], job: str) -> None:
    """Removes what was used longest ago until the rest fits. `job` has just ended, and holds the node.

    Without a `limit`, farm takes at most half of the room that it could have, and what `job` used stays.
    """
    disk = os.statvfs(root)
    free, used = disk.f_bavail * disk.f_frsize, (disk.f_blocks - disk.f_bfree) * disk.f_frsize
    if limit is None and used <= free:
        return
    began = os.stat(os.path.join(job, "about.json")).st_mtime
    jobs = [it for it in _jobs(root) if not _is_awaited(it)]
    found = _find_unused(root, math.inf, jobs)
    weights = _weights(root, found)
    held = sum(weights.values())
    excess = held - ((held + free) // 2 if limit is None else limit)
    uses = [_last_used(path, "stamps.json") for path in found["output bases"] + found["workspaces"]]
    for cutoff in sorted({*uses, began - 1, math.inf}):
        if excess <= 0 or (limit is None and cutoff >= began):
            break
        excess -= sum(weights.get(path, 0) for path in _remove(_find_unused(root, cutoff, jobs)))
        jobs = list(filter(os.path.exists, jobs))


def _weights(root: str, found: Dict[str, List[str]]) -> Dict[str, int]:
    """An output base may hold a million files, so one that has not been used since is not weighed again."""
    memory = os.path.join(root, "bases", "weights-1.json")
    known = files.read_json(memory, {})
    now: Dict[str, Tuple[float, int]] = {}
    for base in found["output bases"]:
        used, weight = known.get(base, [None, 0])
        now[base] = (_last_used(base), weight if used == _last_used(base) else files.weigh(base))
    if now:
        files.write_json(memory, now)
    paths = (path for paths in found.values() for path in paths)
    return {path: now[path][1] if path in now else files.weigh(path) for path in paths}


def _remove(unused: Dict[str, List[str]]) -> List[str]:
    for base in unused["output bases"]:
        servers.stop_server(base)
    paths = [path for paths in unused.values() for path in paths]
    for path in paths:
        files.remove(path)
    return paths


def _find_unused(root: str, cutoff: float, jobs: List[str]) -> Dict[str, List[str]]:
    def old(paths: Iterable[str], mark: str = "") -> List[str]:
        return [path for path in paths if _last_used(path, mark) <= cutoff]

    bases = list(_named(root, "bases", SHORT_HASH))
    workspaces = list(_named(root, "workspaces", SHORT_HASH))
    old_bases, old_workspaces = old(bases), old(workspaces, "stamps.json")
    checked_out = _blobs_of(set(workspaces) - set(old_workspaces))
    blobs = _named(root, "blobs", "[0-9a-f]{2}", BLOB)
    # Bazel renews the date of a file that it takes from its repository cache.
    downloads = _named(root, "repository-cache", "content_addressable", r"sha\d+|blake3", "[0-9a-f]{40,}")
    # Output bases link to the repositories that Bazel 9 keeps unpacked.
    unpacked = _named(root, "repository-cache", "contents", "[0-9a-f]{64}") if old_bases == bases else ()
    return {
        "output bases": old_bases,
        "workspaces": old_workspaces,
        "sources": old(blob for blob in blobs if os.path.basename(blob) not in checked_out),
        "jobs": old(jobs),
        "archives": old(downloads, "file") + old(unpacked) + old(_named(root, "archives", "[0-9a-f]{16}")),
    }


def _named(folder: str, pattern: str, *deeper: str) -> Iterator[str]:
    """Like a glob, with a regular expression for each level."""
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if re.fullmatch(pattern, name):
            path = os.path.join(folder, name)
            yield from _named(path, *deeper) if deeper else [path]


def _jobs(root: str) -> Iterator[str]:
    for job in filter(os.path.isdir, _named(root, "jobs", ".+")):
        about = files.read_json(os.path.join(job, "about.json"))
        if isinstance(about, dict) and {"run", "cell", "started"} <= about.keys():
            yield job


def _is_awaited(job: str) -> bool:
    if files.is_locked(os.path.join(job, "alive.lock")):
        return True
    names = os.listdir(job)
    holds_results = "artifacts" in names or "result.json" not in names
    return holds_results and "collected" not in names and _last_used(job) > time.time() - RESULTS_WAIT


def _blobs_of(workspaces: Iterable[str]) -> Set[str]:
    stamps = (files.read_json(os.path.join(workspace, "stamps.json"), {}) for workspace in workspaces)
    return {content for stamp in stamps for _, content, _ in stamp.values()}


def _last_used(path: str, mark: str = "") -> float:
    with contextlib.suppress(OSError):
        return os.stat(os.path.join(path, mark) if mark else path).st_mtime
    return os.lstat(path).st_mtime
