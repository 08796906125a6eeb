"""Looking at a node's toolchain store, and freeing space in it."""

import os
from dataclasses import dataclass

from farm.nodes.node import Node


@dataclass(frozen=True, kw_only=True)
class Installed:
    name: str
    """A tool such as `cuda`; or something made from tools, such as `toolkit` or `venv`; or `unfinished`."""
    version: str
    path: str
    size: int
    last_used: float
    """Seconds since the epoch, by the node's clock."""


def chosen_store(node: Node) -> str | None:
    """Without a choice, the node picks its default."""
    if node.spec.toolchains or not node.spec.local:
        return node.spec.toolchains
    chosen = os.environ.get("FARM_TOOLCHAINS")
    return os.path.abspath(os.path.expanduser(chosen)) if chosen else None


def installed(node: Node) -> list[Installed]:
    reply = node.call_untyped("toolchains.store.installed", {"store": chosen_store(node)})
    return [Installed(**entry) for entry in reply["installed"]]


def remove_unused(node: Node, older_than_seconds: float, dry_run: bool) -> list[Installed]:
    """Spares what a running process names in its arguments or environment."""
    request = {"store": chosen_store(node), "older_than": older_than_seconds, "dry_run": dry_run}
    return [
        Installed(**entry)
        for entry in node.call_untyped("toolchains.store.remove_unused", request)["removed"]
    ]
