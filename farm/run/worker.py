"""A thread for each node: it keeps the node connected, and does there what the scheduler has decided."""

import contextlib
import functools
import queue
import threading
import traceback
from collections.abc import Callable

from farm.agent.protocol.jobs import STOP_JOBS, RunJobs
from farm.agent.protocol.turns import Party
from farm.config.fleet import NodeSpec
from farm.errors import FarmError, FleetError, LoginRefused
from farm.nodes.facts import measure_facts
from farm.nodes.node import Node
from farm.run.attempt import AttemptRunner
from farm.run.checks.survey import survey
from farm.run.context import RunContext
from farm.run.place_keeper import PlaceKeeper
from farm.run.scheduler import messages as m

RETRY_INTERVAL = 5.0
LEAVE_PATIENCE = 3.0
"""How long a node gets to take the run out of its line. After that the place lapses by itself."""


class Worker(threading.Thread):
    """It decides nothing. What it has to say of its node goes to `report`, which also takes the sender."""

    def __init__(
        self, context: RunContext, spec: NodeSpec, party: Party, report: Callable[["Worker", m.Event], None]
    ) -> None:
        super().__init__(name=spec.name, daemon=True)
        self._context, self._spec, self._party = context, spec, party
        self._report = functools.partial(report, self)
        self._tasks: queue.SimpleQueue[m.Survey | AttemptRunner | PlaceKeeper | None] = queue.SimpleQueue()
        self._keeper: PlaceKeeper | None = None
        self._dismissed = threading.Event()

    @property
    def is_dismissed(self) -> bool:
        return self._dismissed.is_set()

    def give(self, task: m.Survey | AttemptRunner) -> None:
        self._tasks.put(task)

    def queue_up(self, command: m.AskTurn | m.LeaveLine) -> None:
        if self._keeper:
            self._keeper.obey(command)

    def dismiss(self) -> None:
        self._dismissed.set()
        self._tasks.put(None)
        if self._keeper:
            self._keeper.dismiss()

    def wait_until_out_of_line(self, timeout: float) -> None:
        if self._keeper:
            self._keeper.join(timeout)

    def run(self) -> None:
        while True:
            try:
                self._serve()
                return
            except FarmError as failure:
                error = failure
            except Exception:
                error = FleetError(traceback.format_exc(), remedy="This is a bug in farm. Please report it.")
            is_refused = isinstance(error, LoginRefused)
            self._report(m.NodeUnreachable(self.name, error.cause, error.remedy, may_return=not is_refused))
            if self._dismissed.wait(LoginRefused.PAUSE if is_refused else RETRY_INTERVAL):
                return

    def _serve(self) -> None:
        context = self._context
        with (
            contextlib.closing(Node.open(self._spec, context.fleet)) as node,
            contextlib.ExitStack() as leaving,
        ):
            facts, remote = measure_facts(node), context.cache.reach(node)
            context.connected[node] = facts
            leaving.callback(context.connected.pop, node)
            keeper = PlaceKeeper(node, self._party, self._report, on_failure=self._tasks.put)
            keeper.start()
            self._keeper = keeper
            leaving.callback(keeper.join, LEAVE_PATIENCE)
            leaving.callback(keeper.dismiss)
            self._report(m.NodeConnected(self.name, facts))
            while task := self._tasks.get():
                if isinstance(task, m.Survey):
                    if task.has_strays:
                        node.call(STOP_JOBS, RunJobs(context.run, keep=task.resumed_job))
                    survey(context, node, task.cells)
                    self._report(m.NodeSurveyed(self.name))
                elif isinstance(task, AttemptRunner):
                    task.carry_out(node, remote)
                elif keeper.failure:
                    raise keeper.failure
