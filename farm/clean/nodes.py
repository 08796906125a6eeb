"""Frees disk space on a node."""

from collections.abc import Mapping
from dataclasses import dataclass

from farm.nodes.node import Node
from farm.toolchains.store import Installed, remove_unused


@dataclass(frozen=True, kw_only=True)
class Cleaned:
    busy: bool
    """A job runs there, so nothing was touched."""
    freed: Mapping[str, int]
    """Bytes in the node's root, by kind."""
    awaited: int
    """Jobs that were kept because their results have not been fetched."""
    toolchains: tuple[Installed, ...]


def clean(node: Node, older_than: float, *, dry_run: bool) -> Cleaned:
    swept = node.call_untyped("host.cleanup.sweep", {"older_than": older_than, "dry_run": dry_run})
    # Only now, since a toolchain is spared while a Bazel server runs from it.
    toolchains = () if swept["busy"] else tuple(remove_unused(node, older_than, dry_run))
    return Cleaned(**swept, toolchains=toolchains)
