"""Picks nodes from the fleet, by name and by label."""

import difflib
import fnmatch
import re
from collections.abc import Collection, Sequence

from farm.config.fleet import Fleet, NodeSpec
from farm.config.fleet_nodes import range_members
from farm.errors import BadInput

MAX_NAMES = 100_000
EXAMPLE = "Write names such as node3, 'node[1-8]', 'gpu*' or 'node[1-8]!node3', separated by commas."


def select_nodes(fleet: Fleet, pattern: str | None, labels: Sequence[str] = ()) -> list[NodeSpec]:
    """The nodes that `pattern` names (all, for None) and that have every label, in the fleet's order."""
    nodes = list(fleet.nodes)
    if pattern is not None:
        names = _match(pattern.strip(), [node.name for node in nodes])
        nodes = [node for node in nodes if node.name in names]
    known = {label for node in fleet.nodes for label in node.labels}
    for label in labels:
        if label not in known:
            raise _unknown("label", label, known)
    chosen = [node for node in nodes if node.labels.issuperset(labels)]
    if not chosen and (pattern is not None or labels):
        raise BadInput("no node fits this selection", remedy="`farm nodes` lists the nodes and their labels.")
    return chosen


def fold_names(names: Collection[str]) -> str:
    """`node[1-3]` for node1, node2 and node3."""
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))
    except NodeSetException:
        return ",".join(names)


def _match(pattern: str, known: Sequence[str]) -> set[str]:
    if pattern in known:
        return {pattern}
    if pattern == "all":
        return set(known)
    names: set[str] = set()
    # As in ClusterShell, operators apply from left to right.
    parts = re.split(r"([,!&])(?![^\[]*\])", "," + pattern)
    for operator, term in zip(parts[1::2], parts[2::2], strict=True):
        found = {name for glob in _expand(term.strip()) for name in _look_up(glob, known)}
        names = {",": names | found, "!": names - found, "&": names & found}[operator]
    return names


def _expand(term: str) -> list[str]:
    try:
        names = range_members(term, MAX_NAMES)
    except OverflowError:
        raise BadInput(f"{term!r} stands for more than {MAX_NAMES:,} names", remedy=EXAMPLE) from None
    except ValueError:
        names = []
    if not names:
        raise BadInput(f"{term!r} is not a set of nodes", remedy=EXAMPLE)
    return names


def _look_up(glob: str, known: Sequence[str]) -> list[str]:
    if found := [glob] if glob in known else fnmatch.filter(known, glob):
        return found
    raise _unknown("node", glob, known)


def _unknown(kind: str, name: str, known: Collection[str]) -> BadInput:
    if nearest := difflib.get_close_matches(name, sorted(known), n=1):
        remedy = f"Did you mean {nearest[0]!r}?"
    elif known:
        remedy = f"Its {kind}s are {fold_names(sorted(known))}."
    else:
        remedy = f"It has no {kind}s. They are set in farm.yaml."
    return BadInput(f"the fleet has no {kind} {name!r}", remedy=remedy)
