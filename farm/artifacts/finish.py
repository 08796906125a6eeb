"""Makes a cell's wheels what its `wheels` key asks for, before they are checked."""

import functools
import glob
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from farm.artifacts.contents import Unreadable
from farm.artifacts.manylinux import NotPortable, make_portable
from farm.artifacts.rewrite import WheelChanges, WheelName, rewrite
from farm.artifacts.wheels import opened
from farm.history.records import Blame, Failure
from farm.matrix.cell import Wheels


def finish_wheels(
    asked: Wheels, wheels: Sequence[Path], scratch: Path, upstream: Sequence[Path] = ()
) -> dict[Path, Path] | Failure:
    """Replaces the wheels, all or none, and returns the new path of each. `scratch` is on their disk."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            made = _make(asked, wheels, upstream, Path(folder))
        except Unreadable as error:
            return Failure(blame=Blame.CODE, cause=str(error), fix="Correct the step that makes the wheel.")
        except NotPortable as error:
            return Failure(blame=Blame.CODE, cause=error.cause, fix=error.remedy)
        renamed = {old: old.with_name(new.name) for old, new in made.items()}
        if len(set(renamed.values())) < len(renamed):
            cause = "two of the cell's wheels would have one name once they are tagged"
            return Failure(blame=Blame.CODE, cause=cause, fix="Keep only one of them in `artifacts`.")
        for old in made:
            old.unlink()
        return {old: new.replace(renamed[old]) for old, new in made.items()}


def _make(asked: Wheels, wheels: Sequence[Path], upstream: Sequence[Path], scratch: Path) -> dict[Path, Path]:
    names = {wheel: WheelName.of(wheel) for wheel in wheels}
    versions = {wheel: variant_version(name, asked.variant, asked.python) for wheel, name in names.items()}
    by_project = {
        str(canonicalize_name(it.project)): (it.version, versions[wheel]) for wheel, it in names.items()
    }
    # A library of this cell's wheels, or of those that it was built against, is installed along with it.
    exclude = [*asked.exclude, *(it for wheel in (*wheels, *upstream) for it in _libraries_in(wheel))]
    made = {}
    for wheel in wheels:
        folder, changes = Path(tempfile.mkdtemp(dir=scratch)), WheelChanges()
        if versions[wheel] != names[wheel].version:
            pins = functools.partial(repinned, versions=by_project)
            changes = WheelChanges(version=versions[wheel], requirement=pins)
        if asked.manylinux:
            made[wheel] = make_portable(wheel, folder, changes, asked.manylinux, exclude)
        elif changes.version:
            made[wheel] = rewrite(wheel, folder, changes)
    return made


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


def _libraries_in(wheel: Path) -> list[str]:
    with opened(wheel) as archive:
        return [glob.escape(PurePosixPath(name).name) for name in archive.namelist() if ".so" in name]
