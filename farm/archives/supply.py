"""Brings the mirror to a node, and tells Bazel where to look.

Bazel has two places to look before it downloads, and each has a gap. The repository cache goes by checksum,
but ignores an entry that lacks the rule's canonical id. A distdir ignores the id, but goes by file name,
which is the last part of the rule's first URL. So each archive is put in both.
"""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from farm.agent.protocol.bazel import (
    ARRANGE_MIRROR,
    RECEIVE_ARCHIVE,
    ArchiveUpload,
    MirrorRequest,
    NodeMirror,
)
from farm.archives.mirror import Mirror, MirroredArchive
from farm.archives.rewrites import downloader_config
from farm.config.fleet import Mirrors
from farm.nodes.node import Node


def supply_archives(node: Node, mirrors: Mirrors, home: Path) -> NodeMirror:
    """Sends what the node lacks."""
    archives, config = Mirror(mirrors, home).archives(), downloader_config(mirrors.rewrites)
    if not archives and not config:
        return NodeMirror()
    sizes = {archive.sha256: archive.size for archive in archives}
    mirror = node.call(ARRANGE_MIRROR, MirrorRequest(sizes, arrange(archives), config))
    for archive in (it for it in archives if it.sha256 in mirror.missing):
        with archive.file.open("rb") as file:
            blocks = iter(functools.partial(file.read, 1 << 20), b"")
            node.call(RECEIVE_ARCHIVE, ArchiveUpload(archive.file.name, archive.sha256), upload=blocks)
    return mirror


def likely_names(name: str) -> set[str]:
    """What the URL may have ended in, for a file that was saved as `name`.

    A browser saves a second copy as `x (1).zip`, and GitHub serves `v1.2.zip` as `project-1.2.zip`.
    """
    plain = re.sub(r" ?\(\d+\)(?=(\.\w+)*$)", "", name)
    refs = {plain[dash.end() :] for dash in re.finditer(r"-(?=\w)", plain)}
    return {name, plain, *refs, *(f"v{ref}" for ref in refs if ref[0].isdigit())} - {""}


def arrange(archives: Sequence[MirroredArchive]) -> list[dict[str, str]]:
    """Checksums by name, in as few folders as let two archives be called `v1.0.tar.gz`."""
    folders: list[dict[str, str]] = []
    for archive in archives:
        for name in sorted(set().union(*map(likely_names, archive.names))):
            if all(name in folder for folder in folders):
                folders.append({})
            next(folder for folder in folders if name not in folder)[name] = archive.sha256
    return folders
