"""Gets a node ready for a cell, and starts the job there."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from farm.agent.protocol.bazel import Remote
from farm.agent.protocol.jobs import START_JOB
from farm.archives.supply import supply_archives
from farm.config.fleet import Fleet
from farm.config.tools import Toolchain, ToolchainSpec
from farm.errors import FleetError, LoginRefused, NodeLost
from farm.history.records import Artifact, CellRecord
from farm.matrix.cell import Cell
from farm.nodes.node import Node
from farm.preflight.checks import Preflight, check_before_start
from farm.preflight.subjects import Subjects
from farm.run.job import PreparedJob, Role
from farm.sources.store import SourceStore
from farm.toolchains.provision import Kit, Provisioner

SOURCE_ROUNDS = 4
"""The tree, then its files, and again if `farm clean` came between."""
KIT_SECONDS = 60.0
"""How long a node's further cells get the same tools without a new search. Each still measures them."""


def wheels_of(cells: Iterable[CellRecord]) -> list[Artifact]:
    return [artifact for cell in cells for artifact in cell.artifacts if artifact.path.endswith(".whl")]


class JobPreparer:
    """Serves all of a run's workers at once."""

    def __init__(self, fleet: Fleet, home: Path, run: str, out: Path, compiler_cache: bool) -> None:
        self.provisioner = Provisioner(fleet, compiler_cache=compiler_cache)
        self.preflight = Preflight(fleet.mirrors, self.provisioner)
        self._sources = SourceStore(home)
        self.subjects = Subjects(self._sources)
        self._kits: dict[tuple[Node, ToolchainSpec, Path], tuple[Kit, float]] = {}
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
    ) -> PreparedJob:
        """Installs what the cell needs. `upstream` are the cells that it is built against."""
        subject = self.subjects.of(cell, tree)
        wheels = tuple(self._out / wheel.path for wheel in wheels_of(upstream))
        cell = dataclasses.replace(cell, needs=dataclasses.replace(cell.needs, wheels=wheels))
        toolchain = self.install(node, cell, tree, progress)
        if role is not Role.SHELL:
            check_before_start(node, subject, toolchain)
        return PreparedJob(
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
            shares_compiles=self.provisioner.wraps_compilers and role is not Role.SHELL,
            mirror=supply_archives(node, self._fleet.mirrors, self._home),
            upstream=[artifact.sha256 for record in upstream for artifact in record.artifacts],
        )

    def install(self, node: Node, cell: Cell, tree: str, progress: Callable[[str], None]) -> Toolchain:
        versions = self._sources.version_folder(tree, cell.workspace)
        asked = (node, cell.needs, versions)
        if (last := self._kits.get(asked)) and time.monotonic() < last[1]:
            try:
                return last[0].assemble()
            except FleetError as error:  # A tool may have been removed since.
                del self._kits[asked]
                if isinstance(error, NodeLost | LoginRefused):
                    raise
        kit = self.provisioner.install(node, cell.needs, versions, progress)
        self._kits[asked] = kit, time.monotonic() + KIT_SECONDS
        return kit.assemble()

    def start(self, job: PreparedJob) -> None:
        """Sends the source files that the node lacks. A job that is already there is left as it is."""
        spec = job.spec()
        for _ in range(SOURCE_ROUNDS):
            missing = job.inside.call(START_JOB, spec)
            if not missing:
                return
            self._sources.send(job.node, missing)
        remedy = "Check that nothing else deletes files under the node's root."
        raise FleetError("source files vanish as they arrive", place=job.node.name, remedy=remedy)
