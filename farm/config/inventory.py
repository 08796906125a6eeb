"""An Ansible inventory, in INI or YAML, as nodes.

Groups become labels, and variables have Ansible's precedence.
"""

import functools
import itertools
import math
import re
import shlex
import string
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from farm.config.fleet import NodeSpec
from farm.config.fleet_nodes import MAX_NODES, NAME, NODE_KEYS, SSH_KEYS, configure
from farm.documents.encoding import read_text
from farm.documents.reader import read_yaml
from farm.documents.shapes import ANY, Shape, named, table_of
from farm.documents.suggest import suggest
from farm.documents.syntax import refuse_typography
from farm.documents.tree import Node, Place, Table, Text, is_blank
from farm.errors import BadInput

# Of two spellings of a setting, the later one here wins, as in Ansible.
_VARIABLES = {
    "ansible_host": "host",
    "ansible_ssh_host": "host",
    "ansible_user": "user",
    "ansible_ssh_user": "user",
    "ansible_port": "port",
    "ansible_ssh_port": "port",
    "ansible_private_key_file": "identity_file",
    "ansible_ssh_private_key_file": "identity_file",
    "build_node_user": "user",  # The account that ansible/ creates.
    "farm_user": "user",
    "farm_root": "root",
    "farm_toolchains": "toolchains",
    "farm_jobs": "jobs",
    "farm_max_disk": "max_disk",
    "farm_labels": "labels",
}
_PLAYBOOK_GROUPS = {"farm_nodes", "farm_gpu_nodes"}
"""An inventory for ansible/ also lists the cache's host, which does not build."""

_SECTION = re.compile(r"\[([^:\]\s]+)(?::(\w+))?\]\s*(?:[#;].*)?")
_RANGE = re.compile(r"\[([0-9]{0,9}|[a-zA-Z]):([0-9]{1,9}|[a-zA-Z])(?::([1-9][0-9]{0,8}))?\]")
_TABLE = table_of(ANY)
_GROUP: Shape[dict[str, Any]] = named({"hosts": table_of(_TABLE), "children": _TABLE, "vars": _TABLE})


@dataclass
class Group:
    """An Ansible group has hosts, child groups, and variables for them all."""

    hosts: list[Text] = field(default_factory=list)
    children: list[Text] = field(default_factory=list)
    variables: dict[str, Node] = field(default_factory=dict)


@dataclass
class Inventory:
    """An inventory holds Ansible's groups and hosts, before variables are inherited."""

    groups: dict[str, Group] = field(default_factory=lambda: defaultdict(Group, all=Group()))
    hosts: dict[Text, dict[str, Node]] = field(default_factory=dict)
    """With each one's own variables."""

    def add_hosts(self, group: str, pattern: Text, variables: Mapping[Text, Node]) -> None:
        # One colon outside the brackets is a port; more are an IPv6 address.
        with_port = re.fullmatch(r"((?:[^:\[]|\[[^\]]*\])+):([0-9]+)", pattern)
        port = {"ansible_port": Text(with_port[2], pattern.place)} if with_port else {}
        for name in _expand(with_port[1] if with_port else pattern, pattern.place):
            host = Text(name, pattern.place)
            self.groups[group].hosts.append(host)
            self.hosts.setdefault(host, {}).update([*port.items(), *variables.items()])
        _check_count(len(self.hosts), pattern.place)

    def add_child(self, group: str, child: Text) -> None:
        self.groups[group].children.append(child)
        self.groups.setdefault(child, Group())

    def depths(self) -> dict[str, int]:
        """How far below `all` each group is, by the longest way."""
        graph = {name: group.children for name, group in self.groups.items()}
        try:
            order = list(TopologicalSorter[str](graph).static_order())
        except CycleError as error:
            child = self.groups[error.args[1][1]].children[0]
            raise child.place.error(
                f"group `{error.args[1][1]}` contains itself", "Break the loop."
            ) from None
        depths = {name: int(name != "all") for name in self.groups}
        for name in reversed(order):
            depths.update({child: max(depths[child], depths[name] + 1) for child in graph[name]})
        return depths


def parse_inventory(path: Path) -> Inventory:
    text = read_text(path)
    if text.startswith("#!"):
        raise _dynamic(Place(path, 1))
    lines = [line.strip() for line in text.split("\n")]
    first = next((line for line in lines if line and not line.startswith(("#", ";"))), "")
    inventory = Inventory()
    if path.suffix in (".yml", ".yaml", ".json") or re.fullmatch(r"---|\{|\S+:\s*(#.*)?", first):
        for name, group in _TABLE.read(read_yaml(path, any_tags=True), path.name).items():
            if name in ("plugin", "_meta"):
                raise _dynamic(name.place)
            _read_group(inventory, name, group)
    else:
        _read_ini(inventory, path, lines)
    return inventory


def _dynamic(place: Place) -> BadInput:
    remedy = "Save it with `ansible-inventory -i FILE --list --yaml > hosts.yaml`, and use that."
    return place.error("this is a dynamic inventory, which only Ansible can run", remedy)


def _read_group(inventory: Inventory, name: Text, node: Node) -> None:
    keys = _GROUP.read(node, name)
    inventory.groups[name].variables.update(keys.get("vars", {}))
    for pattern, variables in keys.get("hosts", {}).items():
        inventory.add_hosts(name, pattern, variables)
    for child, group in keys.get("children", {}).items():
        inventory.add_child(name, child)
        _read_group(inventory, child, group)


def _read_ini(inventory: Inventory, path: Path, lines: Sequence[str]) -> None:
    group, kind = "ungrouped", "hosts"
    for number, line in enumerate(lines, start=1):
        place = Place(path, number)
        if not line or line.startswith(("#", ";")):
            continue
        if section := _SECTION.fullmatch(line):
            group, kind = section[1], section[2] or "hosts"
            if kind not in ("hosts", "vars", "children"):
                raise place.error(f"unknown section type `{kind}`", "Use [GROUP], :vars or :children.")
            inventory.groups.setdefault(group, Group())
        elif kind == "vars":
            name, value = _assignment(line, place)
            quoted = re.fullmatch(r"""(["'])(.*)\1\s*([#;].*)?""", value)
            typed = quoted[2] if quoted else re.split(r"\s[#;]", value)[0].rstrip()
            inventory.groups[group].variables[name] = Text(typed, place)
        elif kind == "children":
            inventory.add_child(group, Text(_words(line, place)[0], place))
        else:
            pattern, *words = _words(line, place)
            inventory.add_hosts(group, Text(pattern, place), dict(_assignment(w, place) for w in words))


def _words(line: str, place: Place) -> list[str]:
    try:
        return shlex.split(line, comments=True)
    except ValueError:
        raise place.error("a quote is left open", "Close it.") from None


def _assignment(text: str, place: Place) -> tuple[Text, Text]:
    name, equals, value = text.partition("=")
    refuse_typography(text, place)
    if not equals or not name.strip():
        raise place.error("expected NAME=VALUE", "Put a value that has spaces in quotes.")
    return Text(name.strip(), place), Text(value.strip(), place)


def _expand(pattern: str, place: Place) -> list[str]:
    """`gpu[01:04]`, `rack[a:c]`, `node[1:9:2]`."""
    literals = _RANGE.split(pattern)[::4]
    ranges = [_members(match, place) for match in _RANGE.finditer(pattern)]
    _check_count(math.prod(map(len, ranges)), place)
    return [
        "".join(itertools.chain(*itertools.zip_longest(literals, members, fillvalue="")))
        for members in itertools.product(*ranges)
    ]


def _members(bounds: re.Match[str], place: Place) -> Sequence[str]:
    first, last, step = bounds.groups("")
    members: Sequence[str] = ()
    if first.isalpha() and last.isalpha():
        letters = string.ascii_letters
        members = letters[letters.index(first) : letters.index(last) + 1 : int(step or 1)]
    elif not first.isalpha() and last.isdigit():
        numbers = range(int(first or 0), int(last) + 1, int(step or 1))
        _check_count(len(numbers), place)
        members = [str(number).zfill(len(first) if first.startswith("0") else 0) for number in numbers]
    if not members:
        raise place.error(f"[{first}:{last}] is not a range of hosts", "Write it like gpu[01:04].")
    return members


def _check_count(count: int, place: Place) -> None:
    if count > MAX_NODES:
        raise place.error(f"more hosts than the limit of {MAX_NODES:,}", "Check the ranges.")


def read_inventory(path: Path, only_groups: Sequence[Text] = ()) -> tuple[NodeSpec, ...]:
    inventory = parse_inventory(path)
    for stranger in (group for group in only_groups if group not in inventory.groups):
        raise stranger.place.error(
            f"the inventory has no group `{stranger}`", suggest(stranger, inventory.groups)
        )
    wanted = set(only_groups) or (_PLAYBOOK_GROUPS & inventory.groups.keys()) or {"all"}
    beside = functools.cache(lambda folder, name: dict(_variables_beside(path, folder, name)))
    nodes = []
    for host, groups in _groups_by_host(inventory).items():
        if wanted.isdisjoint(groups):
            continue
        layers = [
            *(inventory.groups[group].variables for group in groups),
            *(beside("group_vars", group) for group in groups),
            inventory.hosts[host],
            beside("host_vars", host),
        ]
        nodes.append(_node(host, groups, {name: value for layer in layers for name, value in layer.items()}))
    return tuple(nodes)


def _groups_by_host(inventory: Inventory) -> dict[Text, list[str]]:
    """Every group that a host is in, from `all` down, which is the order in which their variables apply."""
    depths = inventory.depths()
    ancestors: dict[str, set[str]] = {name: {name, "all"} for name in depths}
    found: dict[Text, set[str]] = {host: {"all"} for host in inventory.hosts}
    for name in sorted(depths, key=depths.__getitem__):
        for child in inventory.groups[name].children:
            ancestors[child] |= ancestors[name]
        for host in inventory.groups[name].hosts:
            found[host] |= ancestors[name]
    return {host: sorted(groups, key=lambda name: (depths[name], name)) for host, groups in found.items()}


def _variables_beside(inventory: Path, folder: str, name: str) -> Iterator[tuple[str, Node]]:
    for suffix in ("", ".yml", ".yaml", ".json"):
        path = inventory.parent / folder / f"{name}{suffix}"
        for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
            if file.is_file() and file.suffix in ("", ".yml", ".yaml", ".json", path.suffix):
                # A vault-encrypted file reads as one text, and so gives nothing.
                tree = read_yaml(file, any_tags=True)
                yield from tree.items() if isinstance(tree, Table) else ()


def _node(host: Text, groups: Sequence[str], variables: Mapping[str, Node]) -> NodeSpec:
    if not NAME.fullmatch(host):
        raise host.place.error(
            f"{str(host)!r} cannot be a node's name", "Use letters, digits, dots and dashes."
        )
    settings = {}
    for variable, key in _VARIABLES.items():
        if not (value := variables.get(variable)) or is_blank(value):
            continue
        if isinstance(value, Text) and ("{{" in value or "$ANSIBLE_VAULT" in value):
            raise value.place.error(
                f"`{variable}` is a template or is encrypted, and only Ansible can evaluate it",
                "Write its value out, or put it in your SSH config.",
            )
        settings[key] = NODE_KEYS[key].read(value, variable)
    if variables.get("ansible_connection") == "local":
        settings = {key: settings[key] for key in settings.keys() - SSH_KEYS} | {"local": True}
    labels = frozenset(map(str, groups)) - {"all", "ungrouped"}
    return configure(NodeSpec(name=str(host), labels=labels), settings)
