"""A pool as a provider: passes the run's demand on to the warden, and offers what that has started."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from farm.config.fleet import Fleet, NodeSpec, PoolSpec
from farm.errors import FleetError
from farm.home import farm_home
from farm.nodes.providers.pools import records
from farm.nodes.providers.pools.records import MachineState, PoolOrder, PoolState
from farm.nodes.providers.provider import Demand, Supply
from farm.system import files, processes
from farm.units import counted

PATIENT_FOR = 3.0
"""A release that takes longer says what it waits for."""


class Pool:
    """Its files are in the run's folder. A link in `FARM_HOME/machines` marks that it may have machines."""

    def __init__(self, spec: PoolSpec, fleet: Fleet, run_folder: Path) -> None:
        self._spec, self._fleet, self._run = spec, fleet, run_folder.name
        self._folder = run_folder.absolute() / "machines" / spec.name
        self._link = farm_home() / "machines" / f"{self._run}.{spec.name}"
        self._warden: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Also has those machines stopped whose controller and warden both died, as at a power cut."""
        for link in _links(self._spec.name):
            order = records.load(link, PoolOrder)
            if link == self._link or _has_warden(link) or (order and records.is_alive(order.controller)):
                continue
            with contextlib.suppress(OSError):
                if _state(link).machines:
                    _start_warden(link.resolve())
                else:
                    link.unlink()

    def poll(self, demand: Demand) -> Supply:
        if demand.more or self._folder.exists():
            self._order(demand)
        state, is_watched = _state(self._folder), _has_warden(self._folder)
        if demand.more or state.machines:
            self._revive_warden()
        problem = state.problem if is_watched else ""
        return Supply(
            [it.node for it in state.machines if it.node and it.state is MachineState.READY],
            pending_labels=None if is_watched and state.has_given_up else self._spec.node.labels,
            why_gone="its machine was stopped",
            limit=self._spec.max,
            idle=self._spec.idle,
            problem=problem and f"a machine of the pool `{self._spec.name}` failed: {problem}",
        )

    def release(self, progress: Callable[[str], None]) -> str | None:
        """Waits for the machines to stop, since this machine itself may not last much longer."""
        if not self._folder.exists():
            return None
        cause = f"see {self._folder / records.LOG}"
        try:
            self._order(Demand(), is_over=True)
            self._wait_for_warden(progress)
        except FleetError as error:
            cause = error.cause
        if not (left := _state(self._folder).machines):
            self._link.unlink(missing_ok=True)
            return None
        names, cause = ", ".join(it.name for it in left), (left[0].problem or cause).rstrip(".")
        return f"warning: {names} may still be running: {cause}. `farm cancel {self._run}` tries again."

    def _wait_for_warden(self, progress: Callable[[str], None]) -> None:
        if _state(self._folder).machines:
            self._revive_warden()
        began, has_said = time.monotonic(), False
        while self._is_watched():
            machines = _state(self._folder).machines
            if machines and not has_said and time.monotonic() - began > PATIENT_FOR:
                progress(f"Waiting for {counted(len(machines), 'machine')} to stop.")
                has_said = True
            time.sleep(0.05)

    def _order(self, demand: Demand, *, is_over: bool = False) -> None:
        controller = records.identify(os.getpid())
        assert controller
        order = PoolOrder(
            run=self._run,
            pool=self._spec,
            ssh_config=self._fleet.ssh_config,
            demand=demand,
            is_over=is_over,
            controller=controller,
            written=time.time(),
        )
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            records.save(self._folder, order)
            if not self._link.is_symlink():
                self._link.parent.mkdir(exist_ok=True)
                self._link.symlink_to(self._folder)
        except OSError as error:
            raise FleetError(f"cannot order machines: {error}", remedy="Check the free disk space.") from None

    def _is_watched(self) -> bool:
        return bool(self._warden and self._warden.poll() is None) or _has_warden(self._folder)

    def _revive_warden(self) -> None:
        if self._warden and (self._warden.poll() or 0) > 0:
            cause = f"the process that starts and stops the pool `{self._spec.name}` failed"
            raise FleetError(cause, remedy=f"See {self._folder / records.LOG}.")
        if not self._is_watched():
            self._warden = _start_warden(self._folder)


def running_machines(pool: str) -> Iterator[NodeSpec]:
    """Those of any run of this FARM_HOME."""
    return (it.node for link in _links(pool) for it in _state(link).machines if it.node)


def _links(pool: str) -> list[Path]:
    return list((farm_home() / "machines").glob(f"*.{pool}"))


def _state(folder: Path) -> PoolState:
    return records.load(folder, PoolState) or PoolState()


def _has_warden(folder: Path) -> bool:
    return files.is_locked(str(folder / records.LOCK))


def _start_warden(folder: Path) -> "subprocess.Popen[bytes]":
    argv = [sys.executable, "-P", "-m", "farm.nodes.providers.pools.warden", str(folder)]
    return processes.detach(argv, str(folder / records.LOG))
