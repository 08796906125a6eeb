"""Brings the mirror to a node, and tells Bazel where to look.

Bazel has two places to look before it downloads, and each has a gap. The repository cache goes by checksum,
but ignores an entry that lacks the rule's canonical id. A distdir ignores the id, but goes by file name.
So each archive is put in both.
"""

import functools
from pathlib import Path

from farm.agent.bazel.versions import REWRITES_SINCE, Version, spell
from farm.archives.distdirs import arrange
from farm.archives.mirror import Archive, Mirror
from farm.archives.rewrites import downloader_config
from farm.config.fleet import Mirrors
from farm.nodes.node import Node


def supply_archives(node: Node, mirrors: Mirrors, home: Path, bazel_version: Version) -> list[str]:
    """Sends what the node lacks, and returns Bazel's build options."""
    options = [f"--repository_cache={node.root}/repository-cache"]
    archives = Mirror(mirrors, home).archives()
    config = downloader_config(mirrors.rewrites) if bazel_version >= REWRITES_SINCE else ""
    if not archives and not config:
        return options

    sizes = {archive.sha256: archive.size for archive in archives}
    view = node.call_untyped(
        "bazel.archives.arrange", {"sizes": sizes, "distdirs": arrange(archives), "config": config}
    )
    for archive in archives:
        if archive.sha256 in view["missing"]:
            _send(node, archive)

    if archives:
        options += [f"--distdir={folder}" for folder in view["distdirs"]]
        options += spell(bazel_version, "no_urls_as_canonical_id")
    if config:
        options += spell(bazel_version, "downloader_config", view["config"])
    return options


def _send(node: Node, archive: Archive) -> None:
    with archive.file.open("rb") as file:
        blocks = iter(functools.partial(file.read, 1 << 20), b"")
        node.call_untyped(
            "bazel.archives.receive", {"sha256": archive.sha256, "name": archive.file.name}, upload=blocks
        )
