"""The salts that make Bazel's action keys true: hashes of all that can change a build behind its back."""

from typing import Container, Dict, Iterable, NamedTuple

from farm.agent.protocol.bazel import Value
from farm.system.files import short_hash


class Salts(NamedTuple):
    """The hashes of one Bazel call's values."""

    everything: str
    """For every action."""
    narrowed: Dict[str, str]
    """By variable, for the actions that it was narrowed to."""
    all_narrowed: str
    parts: Dict[str, str]
    """A hash of each value, for `farm why`."""


def by_name(values: Iterable[Value]) -> Dict[str, str]:
    """A hash of all the values that each name has."""
    hashes: Dict[str, str] = {}
    for it in sorted(set(values)):
        hashes[it.name] = short_hash([hashes.get(it.name), it])
    return hashes


def salts(values: Iterable[Value], narrowed: Container[str], untracked: Container[str]) -> Salts:
    """`untracked` variables salt nothing, since Bazel sees all that they change."""
    ordered = sorted(set(values))
    broad = [it for it in ordered if it.name not in narrowed and it.name not in untracked]
    names = sorted({it.name for it in ordered if it.name in narrowed})
    by_name = {name: short_hash([it for it in ordered if it.name == name]) for name in names}
    parts: Dict[str, str] = {}
    for it in broad:
        label = f"{it.origin} {it.name}".strip()
        parts[label] = short_hash([parts.get(label), it.value])
    parts.update({f"narrowed {name}": salt for name, salt in by_name.items()})
    return Salts(short_hash(broad), by_name, short_hash(by_name), parts)
