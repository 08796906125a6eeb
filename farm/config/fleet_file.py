"""Reads `farm.yaml`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.config.fleet import (
    CacheSpec,
    Fleet,
    HistorySpec,
    MetricsSpec,
    Mirrors,
    NodeSpec,
    RemoteExecution,
    SlurmSpec,
)
from farm.config.fleet_endpoints import ENDPOINT_KEYS, build_endpoint
from farm.config.fleet_nodes import NODES, NodeEntry, build_nodes
from farm.config.fleet_pools import POOLS
from farm.config.toolchain_key import TOOLS, ToolEntry, read_programs, read_want
from farm.config.tools import ToolchainSpec
from farm.documents.reader import read_yaml
from farm.documents.scalars import COUNT, PATH, S3_URL, SIZE, STRING_TABLE, STRINGS
from farm.documents.shapes import TEXT, TEXTS, declared, list_of, record
from farm.documents.tree import Table, Text, is_blank


def load_fleet(path: Path | None) -> Fleet:
    """The fleet in `path`, else in $FARM_CONFIG, else in ./farm.yaml, else this machine."""
    if (path := _find_fleet_file(path)) is None:
        return Fleet()
    return replace(FLEET.read(read_yaml(path), path.name), file=path.absolute())


def load_history(path: Path | None) -> HistorySpec | None:
    """Only that key of the fleet file, so that looking at runs needs none of the file's secrets."""
    path = _find_fleet_file(path)
    keys = read_yaml(path) if path else None
    found = [value for key, value in keys.items() if key == "history"] if isinstance(keys, Table) else []
    return _HISTORY.read(found[0], "history") if found and not is_blank(found[0]) else None


def _find_fleet_file(path: Path | None) -> Path | None:
    if path is None and (chosen := os.environ.get("FARM_CONFIG")):
        path = Path(os.path.expanduser(chosen))  # Unlike pathlib, it leaves an unknown user as written.
    if path is None:
        path = next((file for file in map(Path, ("farm.yaml", "farm.yml")) if os.path.lexists(file)), None)
    return path


def _fleet(
    nodes: tuple[NodeEntry, ...] | None = None,
    inventory: tuple[NodeSpec, ...] | None = None,
    toolchain: tuple[ToolchainSpec, ...] = (),
    **settings: Any,
) -> Fleet:
    has_provider = "slurm" in settings or settings.get("on_demand")
    if nodes is None and inventory is None and not has_provider:
        return Fleet(toolchains=toolchain, **settings)
    specs = build_nodes(nodes or (), inventory or ())
    if not specs and not has_provider:
        raise ValueError("the fleet has no nodes; add one, or remove `nodes` to build on this machine")
    return Fleet(nodes=specs, toolchains=toolchain, **settings)


def _inventory(file: Text, groups: tuple[Text, ...] = ()) -> tuple[NodeSpec, ...]:
    from farm.config.inventory import read_inventory

    return read_inventory(file.place.path(file), groups)


def _cache(**keys: Any) -> CacheSpec:
    endpoint = {key: keys.pop(key) for key in ENDPOINT_KEYS if key in keys}
    if not endpoint:
        return CacheSpec(**keys)
    if "url" not in endpoint:
        raise ValueError(f"`{next(iter(endpoint))}` is for a cache that already runs, so it needs `url`")
    if embedded := sorted(keys.keys() - {"download_hosts"}):
        raise ValueError(f"`{embedded[0]}` is for the embedded cache, which `url` replaces; keep one of them")
    return CacheSpec(endpoint=build_endpoint(**endpoint), **keys)


def _remote_execution(**keys: Any) -> RemoteExecution:
    endpoint = build_endpoint(**{key: keys.pop(key) for key in ENDPOINT_KEYS if key in keys})
    if not endpoint.url.startswith("grpc"):
        raise ValueError("Remote Execution needs a grpc:// or grpcs:// URL")
    return RemoteExecution(endpoint=endpoint, **keys)


def _needs(
    packages: tuple[str, ...] = (),
    packages_no_deps: tuple[str, ...] = (),
    programs: ToolEntry | None = None,
    **tools: ToolEntry,
) -> ToolchainSpec:
    wants: dict[str, Any] = {tool: want for tool, entry in tools.items() if (want := read_want(tool, entry))}
    listed = read_programs(programs.parts if programs else ())
    return ToolchainSpec(programs=listed, packages=packages, packages_no_deps=packages_no_deps, **wants)


_INVENTORY = record(
    _inventory,
    {
        "file": TEXT.about("An Ansible inventory, in INI or YAML."),
        "groups": TEXTS.about("Use only the hosts of these groups."),
    },
    required=["file"],
    short="file",
)
_CACHE = record(
    _cache,
    {
        "s3": S3_URL.about("s3://BUCKET/PREFIX behind the embedded cache."),
        "dir": PATH.about("The embedded cache's folder."),
        "max_size": SIZE.about("The most that the folder may hold, such as 100GiB."),
        **ENDPOINT_KEYS,
        "download_hosts": STRINGS.about("Hosts that the cache fetches archives from for the nodes."),
    },
)
_REMOTE_EXECUTION = record(
    _remote_execution,
    {
        **ENDPOINT_KEYS,
        "jobs": COUNT.about("How many actions each cell sends at once."),
        "properties": STRING_TABLE.about("Platform properties, such as container-image."),
    },
    required=["url"],
    short="url",
)
_HISTORY = declared(HistorySpec, short="s3")
_TOOLCHAIN = record(
    _needs,
    {
        **TOOLS,
        "packages": STRINGS.about("pip requirements."),
        "packages_no_deps": STRINGS.about("pip requirements, installed with --no-deps."),
    },
)
FLEET = record(
    _fleet,
    {
        "ssh_config": PATH.about("In place of ~/.ssh/config."),
        "nodes": NODES.about("The machines, by name. A name may be a range, such as node[1-8]."),
        "inventory": _INVENTORY.about("An Ansible inventory whose hosts are nodes."),
        "slurm": declared(SlurmSpec).about("Nodes that Slurm allocates for each run."),
        "on_demand": POOLS.about("Machines that your commands start while cells wait, and stop again."),
        "cache": _CACHE.about("The embedded cache's storage, or a cache that already runs."),
        "remote_execution": _REMOTE_EXECUTION.about("A Remote Execution service that runs the actions."),
        "mirrors": declared(Mirrors).about("Where downloads come from."),
        "metrics": declared(MetricsSpec).about("Where metrics go after each run."),
        "history": _HISTORY.about("Where in S3 every controller keeps its runs, and sees the others'."),
        "toolchain": list_of(_TOOLCHAIN).about("What `farm provision` installs when given no matrix."),
    },
    misplaced=dict.fromkeys(
        ("name", "matrix", "source", "recipe", "targets"),
        "It belongs in a matrix file, and this one was given as the fleet.",
    ),
)
