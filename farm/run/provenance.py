"""What a cell was built from. It is noted when the run opens, since the files may change while it builds."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from farm.matrix.cell import Cell, GitSource, Patch, Replacement
from farm.redaction import redact_url
from farm.sources.revisions import uncommitted_files
from farm.sources.snapshot import Snapshot
from farm.sources.store import SourceStore
from farm.system.files import sha256

MOST_LISTED = 200


@dataclass(frozen=True, kw_only=True)
class AppliedPatch:
    """A patch, by the checksum that it had when it was applied."""

    patch: str
    sha256: str
    strip: int


@dataclass(frozen=True, kw_only=True)
class AppliedReplacement:
    """A text that was replaced in a file of the source."""

    file: str
    old: str
    new: str


@dataclass(frozen=True, kw_only=True)
class SourceFacts:
    """How a cell's source relates to its commit. None stands for what is not known."""

    git: str | None = None
    ref: str | None = None
    dirty: bool | None = None
    uncommitted: tuple[str, ...] = ()
    """The first of the files that were not as the commit has them."""
    patches: tuple[AppliedPatch | AppliedReplacement, ...] | None = None


def source_facts(
    cells: Sequence[Cell], snapshots: Mapping[str, Snapshot], store: SourceStore
) -> dict[str, SourceFacts]:
    """By id, for the cells that publish."""

    @functools.cache
    def facts(
        source: Path | GitSource, edits: tuple[Patch | Replacement, ...], snapshot: Snapshot
    ) -> SourceFacts:
        patches = tuple(map(_applied, edits))
        if isinstance(source, GitSource):
            return SourceFacts(git=redact_url(source.url), ref=source.ref, dirty=False, patches=patches)
        if not snapshot.commit:
            return SourceFacts(patches=patches)
        changed = uncommitted_files(source, store.tree(snapshot.tree))
        return SourceFacts(dirty=bool(changed), uncommitted=tuple(changed[:MOST_LISTED]), patches=patches)

    return {cell.id: facts(cell.source, cell.edits, snapshots[cell.id]) for cell in cells if cell.publish}


def _applied(edit: Patch | Replacement) -> AppliedPatch | AppliedReplacement:
    if isinstance(edit, Patch):
        return AppliedPatch(patch=edit.file.name, sha256=sha256(str(edit.file)), strip=edit.strip)
    return AppliedReplacement(file=edit.path, old=edit.old, new=edit.new)
