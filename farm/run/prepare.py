"""Gets a node ready for a cell, and starts the job there."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from farm.agent.bazel.flags import Remote
from farm.agent.bazel.versions import parse_version
from farm.archives.supply import supply_archives
from farm.config.fleet import Fleet
from farm.config.tools import Toolchain
from farm.errors import FleetError
from farm.history.records import Artifact, CellRecord
from farm.matrix.cell import Cell
from farm.nodes.node import Node
from farm.preflight.checks import Preflight, check_before_start
from farm.preflight.subjects import Subjects
from farm.run.job import Job, Role
from farm.sources.store import SourceStore
from farm.toolchains.provision import Provisioner

SOURCE_ROUNDS = 4
"""The tree, then its files, and again if `farm clean` came between."""


def wheels_of(cells: Iterable[CellRecord]) -> list[Artifact]:
    return [artifact for cell in cells for artifact in cell.artifacts if artifact.path.endswith(".whl")]


class JobPreparer:
    def __init__(self, fleet: Fleet, home: Path, run: str, out: Path) -> None:
        self.provisioner = Provisioner(fleet)
        self.preflight = Preflight(fleet.mirrors, self.provisioner)
        self._sources = SourceStore(home)
        self.subjects = Subjects(self._sources)
        self._fleet, self._home, self._run, self._out = fleet, home, run, out

    def prepare(
        self,
        node: Node,
        cell: Cell,
        *,
        job: str,
        role: Role,
        tree: str,
        upstream: Sequence[CellRecord],
        remote: Remote,
        slots: int,
        progress: Callable[[str], None],
    ) -> Job:
        """Installs what the cell needs. `upstream` are the cells that it is built against."""
        subject = self.subjects.of(cell, tree)
        wheels = tuple(self._out / wheel.path for wheel in wheels_of(upstream))
        cell = dataclasses.replace(cell, needs=dataclasses.replace(cell.needs, wheels=wheels))
        toolchain = self.install(node, cell, tree, progress)
        if role is not Role.SHELL:
            check_before_start(node, subject, toolchain)
        version = parse_version(toolchain.bazel_version)
        return Job(
            id=job,
            run=self._run,
            role=role,
            cell=cell,
            build=cell.bind(toolchain.variables),
            tree=tree,
            node=node,
            toolchain=toolchain,
            remote=remote,
            slots=slots,
            archive_flags=supply_archives(node, self._fleet.mirrors, self._home, version),
            upstream=[artifact.sha256 for record in upstream for artifact in record.artifacts],
        )

    def install(self, node: Node, cell: Cell, tree: str, progress: Callable[[str], None]) -> Toolchain:
        versions = self._sources.version_folder(tree, cell.workspace)
        return self.provisioner.ensure(node, cell.needs, workspace=versions, progress=progress)

    def start(self, job: Job) -> None:
        """Sends the source files that the node lacks. A job that is already there is left as it is."""
        request = job.request()
        for _ in range(SOURCE_ROUNDS):
            missing = job.node.call_untyped("job.operations.start", request)["missing"]
            if not missing:
                return
            self._sources.send(job.node, missing)
        remedy = "Check that nothing else deletes files under the node's root."
        raise FleetError("source files vanish as they arrive", place=job.node.name, remedy=remedy)
