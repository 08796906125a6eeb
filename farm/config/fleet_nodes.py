"""The `nodes:` key of `farm.yaml`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from farm.config.fleet import NodeSpec
from farm.documents.scalars import BOOLEAN, COUNT, HOST, LABELS, SIZE, count_up_to, matching
from farm.documents.shapes import TEXT, TEXTS, Shape, list_of, named, table_of
from farm.documents.tree import Node, Table, Text

MAX_NODES = 4096

# Neither may start with a dash, which ssh would take for an option.
NAME = re.compile(r"\w[\w.@:+-]*")
_USER = matching(r"[^\s-]\S*", "a user name").then(str)

SSH_KEYS = frozenset({"host", "user", "port", "identity_file"})
NODE_KEYS: Mapping[str, Shape[Any]] = {
    "local": BOOLEAN.about("This machine, without SSH."),
    "host": HOST.about("The SSH destination, if it is not the name."),
    "user": _USER.about("The SSH user."),
    "port": count_up_to(65535).about("The SSH port."),
    "identity_file": TEXT.then(lambda text: str(text.place.path(text))).about(
        "The SSH key, on this machine."
    ),
    "root": TEXT.about("Where farm keeps its work on the node."),
    "toolchains": TEXT.about("The toolchain store on the node."),
    "jobs": COUNT.about("How many actions the node runs at once. Default: from its cores and memory."),
    "max_disk": SIZE.about("The most that builds leave under `root`. Default: half of the room there."),
    "labels": LABELS.about("What `requires.labels` and `farm exec` select by."),
}


@dataclass(frozen=True)
class NodeEntry:
    """One entry of `nodes:` gives its settings to a name or a range of names."""

    names: Text
    settings: Mapping[str, Any]


_BY_NAME = table_of(named(NODE_KEYS))


def _read_entries(node: Node, name: str) -> tuple[NodeEntry, ...]:
    if isinstance(node, Table):
        return tuple(NodeEntry(names, settings) for names, settings in _BY_NAME.read(node, name).items())
    if isinstance(node, Text):
        return tuple(NodeEntry(names, {}) for names in TEXTS.read(node, name))
    return tuple(entry for item in node for entry in _read_entries(item, name))


NODES = Shape(_read_entries, list_of(Shape(_read_entries, {"anyOf": [_BY_NAME.schema, TEXT.schema]})).schema)


def build_nodes(entries: Sequence[NodeEntry], inventory: Sequence[NodeSpec]) -> tuple[NodeSpec, ...]:
    """The nodes in the order written. An entry that names a host of the inventory adds to its settings."""
    nodes = {node.name: node for node in inventory}
    lines: dict[str, int] = {}
    roots: dict[str, str] = {}
    for entry in entries:
        place = entry.names.place
        names = _expand(entry.names, entry.names)
        for name, settings in zip(names, _settings_by_node(entry, len(names)), strict=True):
            if not NAME.fullmatch(name):
                remedy = "Use letters, digits, dots and dashes. Put a space after the colon that ends it."
                raise place.error(f"{name!r} cannot be a node's name", remedy)
            if name in lines:
                raise place.error(f"node `{name}` is also on line {lines[name]}", "Name each node once.")
            lines[name] = place.line
            node = nodes[name] = configure(nodes.get(name, NodeSpec(name=name)), settings)
            if node.local and settings.keys() & SSH_KEYS:
                raise place.error(f"`{name}` is local, but has SSH settings", "Remove `local`, or those.")
            if node.local and node.root and roots.setdefault(node.root, name) != name:
                cause = f"local nodes `{roots[node.root]}` and `{name}` have the same root"
                raise place.error(cause, "Give each its own `root`, or none.")
        if len(nodes) > MAX_NODES:
            raise place.error(f"more nodes than the limit of {MAX_NODES:,}", "Check the ranges.")
    return tuple(nodes.values())


def configure(node: NodeSpec, settings: Mapping[str, Any]) -> NodeSpec:
    """`node` with what `NODE_KEYS` read. A local node's folders are relative to the file."""
    local = settings.get("local", node.local)
    folders: dict[str, Any] = {
        key: str(folder.place.path(folder) if local else folder)
        for key in ("root", "toolchains")
        if (folder := settings.get(key)) is not None
    }
    return replace(node, **{**settings, **folders, "labels": node.labels | settings.get("labels", set())})


def _settings_by_node(entry: NodeEntry, count: int) -> list[Mapping[str, Any]]:
    """A range of hosts pairs off with a range of names."""
    host = entry.settings.get("host", "")
    if ":" in host or not re.search(r"[\[,]", host):
        return [entry.settings] * count
    hosts = _expand(host, entry.names)
    if len(hosts) != count:
        raise entry.names.place.error(f"{count} names, but {len(hosts)} hosts", "Make the two ranges match.")
    return [{**entry.settings, "host": host} for host in hosts]


def _expand(pattern: str, origin: Text) -> list[str]:
    if not re.search(r"[\[\],]", pattern):
        return [str(pattern)]
    try:
        return range_members(pattern, MAX_NODES)
    except OverflowError:
        cause, remedy = f"more nodes than the limit of {MAX_NODES:,}", "Check the ranges."
    except ValueError:
        cause, remedy = (
            f"{str(pattern)!r} is not a range of nodes",
            "Write it like node[1-8] or gpu[01-04,07].",
        )
    raise origin.place.error(cause, remedy)


def range_members(pattern: str, most: int) -> list[str]:
    """The names in a range such as `node[1-8]`. Over `most` is an OverflowError, and a slip a ValueError."""
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    # NodeSet lists a range's members as it parses, so the size is bounded first.
    if _most_members(pattern) > most:
        raise OverflowError(pattern)
    try:
        return list(NodeSet(str(pattern), resolver=RESOLVER_NOGROUP))
    except NodeSetException as error:
        raise ValueError(pattern) from error


def _most_members(pattern: str) -> int:
    total = 0
    for name in re.findall(r"(?:[^,\[]|\[[^\[\]]*\])+", pattern):
        members = 1
        for ranges in re.findall(r"\[([^\[\]]*)\]", name):
            spans = re.findall(r"([0-9]{1,99})\s*-\s*([0-9]{1,99})", ranges)
            members *= ranges.count(",") + 1 + sum(abs(int(last) - int(first)) for first, last in spans)
        total += members
    return total
