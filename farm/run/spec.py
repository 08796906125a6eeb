"""What a run was asked to do, kept in its folder so that another controller can finish it."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from farm.errors import BadInput
from farm.matrix.arguments import Arguments
from farm.matrix.cell import Cell, Revision
from farm.matrix.load import load_plan
from farm.matrix.lock import Lock
from farm.run.provenance import SourceFacts
from farm.sources.snapshot import Snapshot
from farm.system.files import sha256, write_text

FILE = "order.json"


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    """The matrix is read again from its file, but the sources, images and lock are those of the start."""

    format: int = 1
    matrix: Path
    matrix_sha256: str
    fleet: Path | None
    only: tuple[str, ...]
    native_caps: tuple[str, ...]
    fail_fast: bool
    compiler_cache: bool = False
    priority: int = 0
    arguments: Arguments = field(default_factory=Arguments)
    snapshots: dict[str, Snapshot]
    lock: Lock | None = None
    source_facts: dict[str, SourceFacts] = field(default_factory=dict)
    revisions: dict[str, Revision] = field(default_factory=dict)
    images: dict[str, str] = field(default_factory=dict)
    """The digest of each, by its reference."""

    def save(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True)
        write_text(str(folder / FILE), TypeAdapter(RunSpec).dump_json(self).decode())

    @staticmethod
    def load(folder: Path) -> "RunSpec":
        try:
            return TypeAdapter(RunSpec).validate_json((folder / FILE).read_bytes())
        except FileNotFoundError:
            raise BadInput(
                f"the files of run {folder.name} have been removed",
                place=str(folder),
                remedy="`farm report` still shows it. Start a new run to build its cells again.",
            ) from None

    def cells(self) -> list[Cell]:
        """Reads the matrix again. The sources are those of the start."""
        plan = load_plan(
            self.matrix,
            only=self.only,
            native_caps=lambda: self.native_caps,
            arguments=self.arguments,
            revisions=lambda cell, *_: self._revision(cell),
            find_lock=lambda _: self.lock,
        )
        cells = [cell.with_digests(self.images) for cell in plan.cells if cell.id in self.snapshots]
        if gone := self.snapshots.keys() - {cell.id for cell in cells}:
            raise BadInput(
                f"the matrix no longer has the cell {min(gone)}",
                place=str(self.matrix),
                remedy="Restore the file, or start a new run: what was compiled is still in the cache.",
            )
        return cells

    def _revision(self, cell: str) -> Revision:
        """An edit may have made the matrix use what was not looked up at the start."""
        commit = self.snapshots[cell].commit if cell in self.snapshots else None
        return Revision(commit=commit, describe=self.revisions.get(cell, Revision()).describe or commit)

    @property
    def matrix_changed(self) -> bool:
        return sha256(str(self.matrix)) != self.matrix_sha256
