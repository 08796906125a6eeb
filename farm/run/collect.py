"""Brings a finished job's files to the controller."""

import os
import shutil
from pathlib import Path, PurePosixPath

from farm.agent.protocol.jobs import COLLECT_JOB, ResultFile
from farm.agent.protocol.results import ARTIFACT_CHECKSUMS
from farm.errors import FleetError
from farm.history.records import Artifact
from farm.run import out_folder
from farm.run.job import PreparedJob, Role
from farm.system.files import sha256


def collect(job: PreparedJob, cell_folder: Path, out: Path) -> tuple[Artifact, ...]:
    """Artifacts go to the job's incoming folder. Bazel's profiles and execution logs go into the cell's."""
    artifacts, helper = out_folder.incoming(out, job.id), job.role is Role.HELPER
    shutil.rmtree(artifacts, ignore_errors=True)
    arrived: list[Path] = []

    def place_of(name: str) -> Path:
        path = PurePosixPath(os.fsencode(name).decode(errors="replace"))  # JSON holds only Unicode.
        if path.is_absolute() or ".." in path.parts:
            raise FleetError(f"the node sent a file named {path}", place=job.node.name)
        return artifacts / path

    def begin(file: ResultFile) -> None:
        path = place_of(file.name)
        if not file.is_artifact:
            kind, _, rest = path.name.partition("-")
            path = cell_folder / f"{kind}-{'helper-' * helper}{job.id.rpartition('-')[2]}-{rest}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.touch(0o777 if file.is_program else 0o666)
        arrived.append(path)

    def append(data: bytes) -> None:
        with arrived[-1].open("ab") as file:
            file.write(data)

    job.node.call(COLLECT_JOB, job.id, on_event=begin, on_data=append)
    found = tuple(describe(path, out) for path in arrived if path.is_relative_to(artifacts))
    built = job.node.call(ARTIFACT_CHECKSUMS, job.id) if job.build.artifacts and not helper else {}
    expected = {(place_of(name), checksum) for name, checksum in built.items()}
    for path, _ in sorted(expected ^ {(out / it.path, it.sha256) for it in found}):
        cause = f"{path.relative_to(artifacts)} did not arrive as it was built"
        remedy = "Check that nothing writes to it after the last step, and the node's disk and memory."
        raise FleetError(cause, place=job.node.name, remedy=remedy)
    return found


def describe(path: Path, out: Path) -> Artifact:
    return Artifact(path=str(path.relative_to(out)), sha256=sha256(str(path)), size=path.stat().st_size)
