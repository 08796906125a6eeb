"""Picks a finished build's artifacts out of the workspace, before the next cell changes it."""

import glob
import os
import re
from typing import Dict, Iterator, List, Mapping, Sequence, Set

from farm.agent.job.folder import job_folder
from farm.agent.protocol.operation import Call
from farm.agent.protocol.results import ARTIFACT_CHECKSUMS
from farm.system import files

WILDCARD = re.compile(r"[*?[]")
IN_BIN = re.compile(r"(?:^|/|-)(?:bin|genfiles)/(.+)", re.DOTALL)
"""With a `--symlink_prefix`, `bazel-bin` has another name."""


class NoArtifact(Exception):
    """Its message is the pattern that matched nothing."""


def forget_earlier(root: str, patterns: Sequence[str]) -> None:
    """Removes what earlier cells left in Bazel's output folders under a name that these patterns give.

    Bazel never deletes the output of a rule that is gone, and nothing tells it from one that is only up to
    date. One that is still wanted comes back from the cache.
    """
    for output in glob.glob(glob.escape(root) + "/bases/*/execroot/*/bazel-out/*/"):
        for pattern in map(os.path.normpath, patterns):
            named = IN_BIN.search(pattern)
            if "testlogs" in pattern:
                files.remove(output + "testlogs")
            elif named and not WILDCARD.search(pattern) and ".runfiles/" not in pattern:
                _forget(output + "bin", named.group(1))
                _forget(output + "genfiles", named.group(1))


def _forget(output: str, name: str) -> None:
    path = os.path.join(os.path.realpath(output), name)
    folder = os.path.dirname(path)
    if os.path.isfile(path) and os.path.realpath(folder) == folder:  # A link could lead anywhere.
        os.chmod(folder, 0o755)  # One that is itself an output is read-only.
        os.unlink(path)


def keep(patterns: Sequence[str], outputs: Set[str], since: float, folder: str) -> None:
    """Links what the patterns match, under the current folder, into `folder`.

    `outputs` are those of the targets that were built, and `since` is when Bazel ended.
    """
    names: Dict[str, str] = {}
    for pattern in patterns:
        matches = sorted(glob.glob(pattern, recursive=True))
        found = [path for match in matches for path in _files(match)]
        found = [path for path in found if _is_named(path, pattern) or _is_this_cells(path, outputs, since)]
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
        files.link_or_copy(os.path.realpath(path), target)
    files.write_json(folder + ".json", _checksums(folder))


@ARTIFACT_CHECKSUMS.serves
def checksums(job: str, call: Call[None]) -> Mapping[str, str]:
    """A job that an earlier release started has noted none."""
    folder = os.path.join(job_folder(call.root, job), "artifacts")
    return files.read_json(folder + ".json") or _checksums(folder)


def _checksums(folder: str) -> Dict[str, str]:
    return {os.path.relpath(path, folder): files.sha256(path) for path in _files(folder)}


def _is_named(path: str, pattern: str) -> bool:
    """Then `forget_earlier` has made sure that it is new."""
    return path == pattern and ".runfiles/" not in path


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
