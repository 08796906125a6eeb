"""The process that starts and stops one pool's machines for one run, and outlives the run's controller.

`python -m farm.nodes.providers.pools.warden FOLDER`. It ends once nobody wants machines and none is left.
"""

import contextlib
import logging
import math
import secrets
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.agent.protocol.host import ARM_SELF_STOP, SelfStop
from farm.config.fleet import Fleet, NodeSpec
from farm.errors import FarmError, FleetError
from farm.nodes.node import Node
from farm.nodes.providers.pools import records
from farm.nodes.providers.pools.commands import read_answer, run_command
from farm.nodes.providers.pools.records import MachineState, PoolMachine, PoolOrder, PoolState
from farm.nodes.providers.pools.sizing import Setbacks, numbers_to_start
from farm.nodes.transports.ssh.host_keys import UnknownHost
from farm.nodes.tunnel.tunnels import close_tunnel
from farm.system import processes
from farm.system.files import locked
from farm.system.threads import in_background

POLL = 0.2
SHORTEST_SILENCE = 5.0
"""However short `idle` is, a controller gets this long between two orders."""
SUSPENDED_PATIENCE = 300.0
"""How long machines are kept for a controller that is alive but gives no orders, as after Ctrl-Z."""
START_GRACE = 30.0
"""How long a `start` that is no longer wanted may go on. One cut short may leave what `stop` cannot find."""
STOP_TIMEOUT = 600.0
MOST_STOP_TRIES = 40
LOGIN_INTERVAL = 2.0
SELF_STOP_MARGIN = 600.0
"""A machine stops itself only this much later than its warden would have stopped it."""


class Warden:
    """A thread sees each machine through its life, and the main one follows the controller's orders."""

    def __init__(self, folder: Path, order: PoolOrder) -> None:
        self._folder, self._order, self._heard = folder, order, time.monotonic()
        self._machines = {it.name: it for it in (records.load(folder, PoolState) or PoolState()).machines}
        self._lock = threading.RLock()
        self._setbacks, self._problem = Setbacks(), ""
        self._saved: PoolState | None = None
        self._is_terminated = False

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, self._terminate)
        lives = [in_background(self._live, name, False) for name in list(self._machines)]
        while any(life.is_alive() for life in lives) or not self._is_ending:
            self._read_order()
            with self._lock:
                lives += [in_background(self._live, name, True) for name in self._enrol()]
                self._save()
            time.sleep(POLL)
        self._save()

    @property
    def _is_ending(self) -> bool:
        return self._order.is_over or self._is_terminated or self._is_abandoned

    @property
    def _is_abandoned(self) -> bool:
        patience = SUSPENDED_PATIENCE if records.is_alive(self._order.controller) else SHORTEST_SILENCE
        return time.monotonic() - self._heard > max(patience, self._order.pool.idle)

    def _terminate(self, *_: object) -> None:
        self._is_terminated = True

    def _read_order(self) -> None:
        order = records.load(self._folder, PoolOrder)
        if order and order != self._order:
            self._order, self._heard = order, time.monotonic()

    def _enrol(self) -> list[str]:
        """Puts new machines on record. None is started that could be lost track of, or that nobody awaits."""
        order, now = self._order, time.monotonic()
        if self._is_ending or not records.is_alive(order.controller) or not self._setbacks.allow_start(now):
            return []
        numbers = numbers_to_start(self._machines.values(), order.demand, order.pool.max)
        new = [
            PoolMachine(name=f"farm-{order.pool.name}-{secrets.token_hex(4)}", number=it) for it in numbers
        ]
        before, self._machines = self._machines, self._machines | {it.name: it for it in new}
        if not self._save():
            self._machines = before
            return []
        return [it.name for it in new]

    def _live(self, name: str, is_new: bool) -> None:
        began = time.monotonic()
        try:
            if is_new:
                self._start(name)
            elif starter := self._machines[name].starter:  # An earlier warden died while it waited for this.
                processes.kill_tree(*starter)
            if self._machines[name].state is MachineState.READY:
                self._keep(name)
        except (FarmError, OSError) as error:
            with self._lock:
                self._problem = error.cause if isinstance(error, FarmError) else str(error)
                self._setbacks.add(began, time.monotonic())
            logging.warning("%s: %s", name, self._problem)
        finally:
            self._stop(name)

    def _start(self, name: str) -> None:
        order = self._order
        deadline = time.monotonic() + order.pool.start_timeout

        def is_overdue() -> bool:
            nonlocal deadline
            deadline = min(deadline, time.monotonic() + (START_GRACE if self._is_ending else math.inf))
            return time.monotonic() > deadline

        def note_starter(pid: int) -> None:
            self._change(name, starter=records.identify(pid))

        printed = run_command("start", order, self._machines[name], is_overdue, note_starter)
        node, keys = read_answer(printed, order.pool, self._machines[name], self._folder)
        self._change(name, node=node, starter=None)
        with (self._folder / "known_hosts").open("a") as known_hosts:
            known_hosts.writelines(f"{name} {key}\n" for key in keys)
        while not self._is_ending:
            try:
                self._log_in(node)
            except UnknownHost as error:
                raise FleetError(f"{error.cause}: have `start` print it, or set `trust_new_hosts`") from None
            except FleetError as error:  # A refused key too: a new machine installs it as it boots.
                if is_overdue():
                    raise FleetError(
                        f"{node.host} let nobody in before `start_timeout`: {error.cause}"
                    ) from None
                time.sleep(LOGIN_INTERVAL)
            else:
                self._change(name, state=MachineState.READY)
                return

    def _log_in(self, spec: NodeSpec) -> None:
        pool = self._order.pool
        with contextlib.closing(Node.open(spec, Fleet(ssh_config=self._order.ssh_config))) as node:
            if pool.self_stop:
                node.call(ARM_SELF_STOP, SelfStop(pool.self_stop, pool.idle + SELF_STOP_MARGIN, node.lock))

    def _keep(self, name: str) -> None:
        """Only a machine that gets work ends a row of failures, or useless ones would never end."""
        has_worked = False
        while not (self._is_ending or name in self._order.demand.unwanted):
            if not has_worked and name in self._order.demand.used:
                with self._lock:
                    has_worked, self._problem = True, ""
                    self._setbacks.clear()
            time.sleep(POLL)
        if not has_worked and (problem := self._order.demand.unwanted.get(name)):
            raise FleetError(problem)

    def _stop(self, name: str) -> None:
        self._change(name, state=MachineState.STOPPING, starter=None, failed_stops=0)
        in_background(close_tunnel, self._folder.parents[1], name)
        for tries in range(1, MOST_STOP_TRIES + 1):
            try:
                self._run_stop(name)
            except (FarmError, OSError) as error:
                self._change(name, failed_stops=tries, problem=str(error))
            else:
                with self._lock:
                    del self._machines[name]
                return
            if self._machines[name].is_stuck and self._order.is_over:  # The controller tells the user.
                return
            time.sleep(min(2 ** (tries - 1), 60))

    def _run_stop(self, name: str) -> None:
        deadline = time.monotonic() + STOP_TIMEOUT
        run_command("stop", self._order, self._machines[name], lambda: time.monotonic() > deadline)

    def _change(self, name: str, **changes: Any) -> None:
        with self._lock:
            self._machines[name] = replace(self._machines[name], **changes)
            self._save()

    def _save(self) -> bool:
        """A full disk keeps no machine from being stopped."""
        machines = tuple(self._machines.values())
        is_blocked = sum(it.is_stuck for it in machines) >= self._order.pool.max
        state = PoolState(
            machines=machines,
            problem=machines[0].problem if is_blocked else self._problem,
            has_given_up=is_blocked or self._setbacks.is_hopeless(time.monotonic()),
        )
        with contextlib.suppress(OSError):
            if state != self._saved:
                records.save(self._folder, state)
                self._saved = state
        return state == self._saved


def main(folder: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    for library in ("paramiko", "fabric", "invoke"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    with locked(str(folder / records.LOCK)):
        if order := records.load(folder, PoolOrder):
            Warden(folder, order).serve()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
