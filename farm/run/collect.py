"""Brings a finished job's files to the controller."""

import os
import shutil
from pathlib import Path, PurePosixPath

from farm.agent.call import Json
from farm.errors import FleetError
from farm.history.records import Artifact
from farm.nodes.node import Node
from farm.run.results import artifact_folder
from farm.run.scheduler.messages import Work
from farm.system.files import sha256


def collect(node: Node, work: Work, cell_folder: Path, out: Path) -> tuple[Artifact, ...]:
    """Artifacts go under `out`. Bazel's profiles and execution logs go into the cell's folder."""
    artifacts = artifact_folder(out, work.cell.id)
    if not work.helper:
        shutil.rmtree(artifacts, ignore_errors=True)
    arrived: list[Path] = []

    def begin(file: Json) -> None:
        name = PurePosixPath(os.fsencode(file["name"]).decode(errors="replace"))  # JSON holds only Unicode.
        if name.is_absolute() or ".." in name.parts:
            raise FleetError(f"the node sent a file named {name}", place=node.name)
        if file["kind"] == "artifact":
            path = artifacts / name
        else:
            kind, _, rest = name.name.partition("-")
            path = cell_folder / f"{kind}-{'helper-' * work.helper}{work.job.rpartition('-')[2]}-{rest}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.touch(0o777 if file["program"] else 0o666)
        arrived.append(path)

    def append(data: bytes) -> None:
        with arrived[-1].open("ab") as file:
            file.write(data)

    node.call_untyped("job.operations.collect", {"job": work.job}, on_event=begin, on_data=append)
    return tuple(_describe(path, out) for path in arrived if path.is_relative_to(artifacts))


def _describe(path: Path, out: Path) -> Artifact:
    return Artifact(path=str(path.relative_to(out)), sha256=sha256(str(path)), size=path.stat().st_size)
