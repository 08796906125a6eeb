"""The `on_demand:` key of `farm.yaml`."""

from typing import Any

from farm.config.fleet import NodeSpec, PoolSpec
from farm.config.fleet_nodes import MAX_NODES, NODE_KEYS, configure
from farm.documents.scalars import BOOLEAN, STRING, TIME_LIMIT, count_up_to, matching
from farm.documents.shapes import TEXT, Shape, record, table_of
from farm.documents.tree import Node, Table
from farm.units import parse_duration

UNNAMED = "cloud"
"""The pool whose keys stand directly under `on_demand`."""

_NODE_KEYS = {key: shape for key, shape in NODE_KEYS.items() if key not in ("local", "host")}
# It becomes part of each machine's name, and this is what every cloud takes for one.
_NAME = matching(r"[a-z][a-z0-9-]{0,39}", "a pool's name: up to 40 lower-case letters, digits and dashes")


def _settings(**keys: Any) -> dict[str, Any]:
    node = configure(NodeSpec(name=""), {key: keys.pop(key) for key in _NODE_KEYS if key in keys})
    return {"node": node, **keys}


_POOL = record(
    _settings,
    {
        "start": STRING.about("Starts the machine $FARM_NODE, and prints its address last."),
        "stop": STRING.about("Stops the machine $FARM_NODE, and succeeds too if there is none."),
        "max": count_up_to(MAX_NODES).about("The most machines that a run has at once."),
        "idle": TEXT.then(parse_duration).about("How long a machine without work is kept. Default: 60s."),
        "start_timeout": TIME_LIMIT.about("How long a machine may take until it lets farm in. Default: 10m."),
        "trust_new_hosts": BOOLEAN.about("Accept the host key that each new machine shows first."),
        "self_stop": STRING.about("What a machine runs to stop itself, once no controller has use for it."),
        **_NODE_KEYS,
    },
    required=["start", "stop", "max"],
    misplaced={"host": "The `start` command prints it.", "count": "Write `max`."},
)
_BY_NAME = table_of(_POOL, _NAME)


def _read_pools(node: Node, name: str) -> tuple[PoolSpec, ...]:
    is_unnamed = isinstance(node, Table) and any(key in ("start", "stop", "max") for key in node)
    pools = {UNNAMED: _POOL.read(node, name)} if is_unnamed else _BY_NAME.read(node, name)
    folder = str(node.place.path("."))
    return tuple(PoolSpec(name=str(pool), folder=folder, **settings) for pool, settings in pools.items())


POOLS = Shape(_read_pools, {"anyOf": [_POOL.schema, _BY_NAME.schema]})
