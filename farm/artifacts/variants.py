"""The versions that tell a cell's wheels from other cells', and what becomes of pins between them. Pure."""

import re
from collections.abc import Mapping

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from farm.artifacts.rewrite import WheelName


def variant_version(name: WheelName, variant: str, python: str) -> str:
    """`python` is added where the tag, such as `py3-none` or `cp39-abi3`, does not name one Python."""
    version = Version(name.version)
    shows_python = re.search(r"-cp3\d+[a-z]*$", name.tags)
    if local := ".".join(filter(None, [version.local, variant, "" if shows_python else python])):
        return str(Version(f"{version.public}+{local}"))
    return name.version


def repinned(line: str, versions: Mapping[str, tuple[str, str]]) -> str:
    """`versions` has the old and the new version of each of the cell's wheels, by project.

    An exact pin on one of them follows it, so that pip takes both from the same variant. A range admits any
    local version as it is.
    """
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return line
    old, new = versions.get(canonicalize_name(requirement.name), ("", ""))
    is_exact = any(it.operator in ("==", "===") and "*" not in it.version for it in requirement.specifier)
    if not (old and is_exact and requirement.specifier.contains(old, prereleases=True)):
        return line
    requirement.specifier = SpecifierSet(f"=={new}")
    return str(requirement)
