"""Lays a matrix over its recipe, and overrides over both."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from farm.config.toolchain_key import ToolEntry, names_a_source
from farm.matrix.axes import Speller
from farm.matrix.grid import Condition
from farm.matrix.keys import Layer, Override, VerifyEntry, WheelsEntry
from farm.toolchains.compatibility import Release

Entry = TypeVar("Entry", VerifyEntry, WheelsEntry)

_ADDED = ("packages", "packages_no_deps", "patches", "replace", "flags")
_MERGED = ("env", "affects")
_KEYS = [field.name for field in dataclasses.fields(Layer)]


def merge(layers: Iterable[Layer]) -> Layer:
    """Flags, packages and edits add up; mappings merge by key; for all else the last word wins."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key in _KEYS:
            if (value := getattr(layer, key)) is None:
                continue
            if key == "toolchain":
                value = merge_tools(merged.get(key, {}), value)
            elif key == "verify":
                value = _merge_entry(merged.get(key, VerifyEntry()), value, added="packages")
            elif key == "wheels":
                value = _merge_entry(merged.get(key, WheelsEntry()), value, added="exclude")
            elif key in _ADDED:
                value = merged.get(key, ()) + value
            elif key in _MERGED:
                value = merged.get(key, {}) | value
            merged[key] = value
    return Layer(**merged)


def merge_tools(under: Mapping[str, ToolEntry], over: Mapping[str, ToolEntry]) -> dict[str, ToolEntry]:
    return {**under, **{tool: _merge_tool(tool, under.get(tool, ToolEntry()), over[tool]) for tool in over}}


def _merge_tool(tool: str, under: ToolEntry, over: ToolEntry) -> ToolEntry:
    if under.version and over.from_ and names_a_source(tool, under.version):
        under = dataclasses.replace(under, version=None)
    return ToolEntry(
        version=over.version or under.version,
        from_=over.from_ or under.from_,
        sha256=over.sha256 or (None if over.from_ else under.sha256),
        parts=under.parts + over.parts,
        at_least=over.at_least or under.at_least,
    )


def _merge_entry(under: Entry, over: Entry, *, added: str) -> Entry:
    """What `over` gives wins, except that the lists under the key `added` add up."""
    given = {key: value for key, value in vars(over).items() if value}
    given[added] = getattr(under, added) + getattr(over, added)
    return dataclasses.replace(under, **given)


def holds(condition: Condition, values: Mapping[str, str], spell: Speller) -> bool:
    return all(
        any(values.get(axis) == spell(axis, choice) for choice in choices)
        for axis, choices in condition.items()
    )


def fits_cell(layer: Layer, values: Mapping[str, str], version: Release, spell: Speller) -> bool:
    if not isinstance(layer, Override):
        return True
    return (layer.versions is None or version in layer.versions) and holds(layer.if_, values, spell)


def asks_what_is_present(layer: Layer) -> bool:
    return isinstance(layer, Override) and bool(layer.with_ or layer.without)


def fits_present(layer: Layer, present: Collection[str]) -> bool:
    if not isinstance(layer, Override):
        return True
    return all(name in present for name in layer.with_) and not any(name in present for name in layer.without)
