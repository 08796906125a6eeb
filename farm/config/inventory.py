"""An Ansible inventory as nodes. Groups become labels, and variables have Ansible's precedence."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from farm.config.fleet import NodeSpec
from farm.config.fleet_nodes import NAME, NODE_KEYS, SSH_KEYS, configure
from farm.config.inventory_formats import Inventory, parse_inventory
from farm.documents.reader import read_yaml
from farm.documents.suggest import suggest
from farm.documents.tree import Node, Table, Text, is_blank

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
