"""Tells the external repositories that are only unpacked archives from those that a cell configured.

Bazel runs a repository rule again when a variable that it declares changes, but a rule may read others, or
run a compiler. Bazel's log of repository rules shows what each one really did.
"""

import os
import re
from typing import Collection, Dict, Iterator, List, Optional, Set

from farm.agent.net import protobuf
from farm.system import files

# The fields of a WorkspaceEvent, in Bazel's workspace_log.proto.
LOCATION, REPOSITORY = 1, 2
DOWNLOADS = {4, 5, 11}
RUNS_PROGRAMS = {3, 10}
READS_VARIABLES, READS_FILE = 7, 12

Downloads = Dict[str, List[str]]
"""For each repository that is only a download, the Starlark files of its rule, if that read variables."""


def read_log(path: str) -> Dict[str, Optional[List[str]]]:
    """The repositories that one call fetched, as in `Downloads`, with None for those that are more."""
    with open(path, "rb") as file:
        log = file.read()
    kinds: Dict[str, Set[int]] = {}
    sources: Dict[str, Set[str]] = {}
    for event in _events(log):
        name = re.split(r"[@:]", os.fsdecode(event.get(REPOSITORY, b"")))[-1]
        source = re.sub(r"(:\d+)+$", "", os.fsdecode(event.get(LOCATION, b"")))
        is_bazels = "/bazel_tools/" in source  # Its own rules read only what they need to log in.
        kinds.setdefault(name, set()).update(event.keys() - ({READS_FILE} if is_bazels else set()))
        # A read of the variables is logged with no place, so the rule's other events must tell its files.
        sources.setdefault(name, set()).update([source] if os.path.isabs(source) and not is_bazels else [])
    fetched: Dict[str, Optional[List[str]]] = dict.fromkeys(kinds)
    for name, did in kinds.items():
        if did & DOWNLOADS and not did & {*RUNS_PROGRAMS, READS_FILE}:
            fetched[name] = sorted(sources[name]) if READS_VARIABLES in did else []
    return fetched


def forget_configured(base: str, downloads: Downloads, changed: Collection[str]) -> None:
    """Has Bazel fetch again every repository that the `changed` variables could have altered unseen."""
    external = os.path.join(base, "external")
    for entry in os.listdir(external) if os.path.isdir(external) else ():
        name = entry[len("@") : -len(".marker")]
        marker = os.path.join(external, entry)
        if entry.endswith(".marker") and not (name in downloads and _holds(downloads[name], changed)):
            os.unlink(marker)
    files.remove(os.path.join(base, "MODULE.bazel.lock"))  # What module extensions made.


def _holds(readers: List[str], changed: Collection[str]) -> bool:
    """A rule that reads variables is trusted if it takes care to declare some, and names no changed one."""
    text = "\n".join(map(_text, readers))
    declares = re.search(r"\benviron\s*=[^=]", text)
    return not readers or bool(declares and set(re.findall(r"\w+", text)).isdisjoint(changed))


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except FileNotFoundError:
        return ""


def _events(log: bytes) -> Iterator[Dict[int, bytes]]:
    """Each is a protocol buffer after its length."""
    at = 0
    while at < len(log):
        event, at = protobuf.read_sized(log, at)
        yield {number: values[-1] for number, values in protobuf.fields(event).items()}
