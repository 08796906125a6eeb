"""Picks a finished build's artifacts out of the workspace, before the next cell changes it."""

import glob
import os
import re
from typing import Dict, Iterator, List, Sequence, Set

from farm.system.files import link_or_copy

WILDCARD = re.compile(r"[*?[]")


class NoArtifact(Exception):
    """Its message is the pattern that matched nothing."""


def keep(patterns: Sequence[str], outputs: Set[str], since: float, folder: str) -> None:
    """Links what the patterns match, under the current folder, into `folder`.

    `outputs` are those of the targets that were built, and `since` is when Bazel ended.
    """
    names: Dict[str, str] = {}
    for pattern in patterns:
        matches = sorted(glob.glob(pattern, recursive=True))
        found = [path for match in matches for path in _files(match)]
        found = [path for path in found if path == pattern or _is_this_cells(path, outputs, since)]
        if not found:
            raise NoArtifact(pattern)
        fixed = os.path.dirname(WILDCARD.split(pattern.rstrip("/"))[0])
        names.update((path, os.path.relpath(path, fixed or ".")) for path in found)
    short: List[str] = list(names.values())
    clash = len(set(short)) < len(short)
    for path, name in names.items():
        whole = [part for part in path.split("/") if part not in ("", ".", "..")]
        target = (
            os.path.join(folder, *whole) if clash or ".." in name.split("/") else os.path.join(folder, name)
        )
        os.makedirs(os.path.dirname(target), exist_ok=True)
        link_or_copy(os.path.realpath(path), target)


def _files(path: str) -> Iterator[str]:
    if os.path.isfile(path):
        yield path
    for parent, _, names in os.walk(path):
        yield from filter(os.path.isfile, (os.path.join(parent, name) for name in sorted(names)))


def _is_this_cells(path: str, outputs: Set[str], since: float) -> bool:
    """What else is in `bazel-bin` depends on what the node built before, and on what the cache held."""
    real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    in_bin = re.search(r"/(bazel-out/[^/]+/bin/.*?)(\.runfiles/.*)?$", real, re.DOTALL)
    if not in_bin or os.lstat(real).st_ctime >= since:
        return True
    name = in_bin.group(1)
    while name and name not in outputs:
        name = os.path.dirname(name)
    return bool(name)
