"""Brings the mirror to a node, and tells Bazel where to look.

Bazel has two places to look before it downloads, and each has a gap. The repository cache goes by checksum,
but ignores an entry that lacks the rule's canonical id. A distdir ignores the id, but goes by file name.
So each archive is put in both.
"""

import functools
from pathlib import Path

from farm.agent.protocol.bazel import (
    ARRANGE_MIRROR,
    RECEIVE_ARCHIVE,
    ArchiveUpload,
    MirrorRequest,
    NodeMirror,
)
from farm.archives.distdirs import arrange
from farm.archives.mirror import Mirror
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
