"""An index in a folder, to which each run's wheels are added."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from farm.artifacts.index import IndexedWheel, index_folder, page, pages, project_of, requires_python
from farm.errors import BadInput
from farm.history.records import Artifact, CellRecord, RunRecord
from farm.system.files import locked, sha256, write_text

CATALOG = "wheels.json"

ArtifactReader = Callable[[Artifact], Iterable[bytes] | None]


@dataclass(frozen=True, kw_only=True)
class WheelCatalog:
    """All that a folder's index lists. Its pages are made from this."""

    format: Literal[1] = 1
    wheels: tuple[IndexedWheel, ...] = ()


def releasable_wheels(run: RunRecord) -> list[tuple[CellRecord, Artifact]]:
    """Each name once. An index could offer only one of several different wheels with a name, so none is."""
    by_name: dict[str, tuple[CellRecord, Artifact]] = {}
    for cell in (cell for cell in run.cells if cell.is_releasable):
        for wheel in (it for it in cell.artifacts if it.path.endswith(".whl")):
            other, same = by_name.setdefault(name := Path(wheel.path).name, (cell, wheel))
            if same.sha256 != wheel.sha256:
                cause = f"{other.id} and {cell.id} built different wheels that are both called {name}"
                raise BadInput(cause, place=run.id, remedy="Add `wheels: {variant: true}` to the matrix.")
    return list(by_name.values())


def add_to_folder(
    folder: Path,
    wheels: Sequence[tuple[CellRecord, Artifact]],
    read: ArtifactReader,
    say: Callable[[str], None],
) -> None:
    """Nothing changes unless every wheel can be had. One with the name of an earlier one takes its place."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(str(folder / ".lock")), tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        known = {it.name: it for it in _read_catalog(folder / CATALOG).wheels}
        before = pages(known.values())
        for wheel in [_fetch(cell, artifact, read, Path(scratch)) for cell, artifact in wheels]:
            if known.get(wheel.name, wheel).sha256 != wheel.sha256:
                say(f"warning: {wheel.name} replaces a different wheel of that name.")
            (folder / wheel.path).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, wheel.name).replace(folder / wheel.path)
            known[wheel.name] = wheel
        kept = tuple(it for it in known.values() if (folder / it.path).is_file())
        catalog = TypeAdapter(WheelCatalog).dump_json(WheelCatalog(wheels=kept), indent=2)
        write_text(str(folder / CATALOG), catalog.decode() + "\n", 0o666)
        for place, text in (dict.fromkeys(before, page("Nothing")) | pages(kept)).items():
            (folder / place).mkdir(parents=True, exist_ok=True)
            write_text(str(folder / place / "index.html"), text, 0o666)


def _read_catalog(path: Path) -> WheelCatalog:
    try:
        return TypeAdapter(WheelCatalog).validate_json(path.read_bytes())
    except FileNotFoundError:
        return WheelCatalog()
    except ValidationError:
        remedy = "Choose another folder with --out, or upgrade farm."
        raise BadInput(
            "it is not a list of wheels that this farm can read", place=str(path), remedy=remedy
        ) from None


def _fetch(cell: CellRecord, artifact: Artifact, read: ArtifactReader, scratch: Path) -> IndexedWheel:
    copy = scratch / Path(artifact.path).name
    with copy.open("wb") as file:
        file.writelines(read(artifact) or ())
    if sha256(str(copy)) != artifact.sha256:
        remedy = "A later run may have used the same --out. Build the cell again."
        raise BadInput("it is gone, or has changed since it was built", place=artifact.path, remedy=remedy)
    return IndexedWheel(
        path=f"{index_folder('')}{project_of(copy.name)}/{copy.name}",
        sha256=artifact.sha256,
        variant=cell.variant,
        requires_python=requires_python(copy),
    )
