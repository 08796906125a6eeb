"""A run's workers: one for each node of the fleet file, and one for each Slurm allocation as it arrives."""

import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from farm.config.fleet import Fleet, NodeSpec
from farm.errors import NodeLost
from farm.run.context import Context
from farm.run.scheduler.placement import Traits
from farm.run.worker import Worker

if TYPE_CHECKING:
    from farm.nodes.providers.slurm import Allocations

LAST_TRY_SECONDS = 15.0


def allocations_of(fleet: Fleet, folder: Path) -> "Allocations | None":
    if not fleet.slurm:
        return None
    from farm.nodes.providers.slurm import Allocations

    return Allocations(fleet, folder)


class Crew:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._workers: dict[str, Worker] = {}
        self._slurm = allocations_of(context.fleet, context.journal.run_folder(context.run))
        self._allocated: set[str] = set()

    def start(self) -> None:
        specs = list(self._context.fleet.nodes)
        if self._slurm:
            self._slurm.start()
            specs += self._slurm.poll()
        self._context.board.open(specs)
        self._update(specs)

    def muster(self) -> None:
        """Puts new allocations to work. One that has ended is a lost node."""
        if self._slurm:
            self._update(self._slurm.poll())

    def stop(self) -> None:
        left = [worker for worker in self._workers.values() if worker.left_a_job]
        tries = [threading.Thread(target=worker.stop_left_jobs, daemon=True) for worker in left]
        deadline = time.monotonic() + LAST_TRY_SECONDS
        for thread in tries:
            thread.start()
        for thread in tries:
            thread.join(max(0, deadline - time.monotonic()))
        if self._slurm:
            self._slurm.release()

    def _update(self, specs: list[NodeSpec]) -> None:
        for spec in specs:
            if spec.name not in self._workers:
                self._workers[spec.name] = Worker(self._context, spec)
                self._workers[spec.name].start()
        if not (self._slurm and (slurm := self._context.fleet.slurm)):
            return
        self._context.board.roster.expected = Traits(slurm.labels, True) if self._slurm.pending() else None
        allocated = {spec.name for spec in specs if spec.slurm_job}
        for name in self._allocated - allocated:
            self._workers[name].gone.set()
            self._workers[name].give_up(NodeLost("its Slurm allocation ended"))
        self._allocated = allocated
