"""A thread for each node: it keeps the node connected, and does there what the scheduler has decided."""

import contextlib
import functools
import queue
import threading
import traceback
from collections.abc import Callable

from farm.agent.protocol.jobs import IS_FREE, STOP_JOBS, RunJobs
from farm.config.fleet import NodeSpec
from farm.errors import FarmError, FleetError, LoginRefused
from farm.nodes.facts import measure_facts
from farm.nodes.node import Node
from farm.run.attempt import AttemptRunner
from farm.run.checks.survey import survey
from farm.run.context import RunContext
from farm.run.job import lock_name
from farm.run.scheduler import messages as m

RETRY_INTERVAL = 5.0
BUSY_INTERVAL = 2.0


class Worker(threading.Thread):
    """It decides nothing. What it has to say of its node goes to `report`, which also takes the sender."""

    def __init__(
        self, context: RunContext, spec: NodeSpec, report: Callable[["Worker", m.Event], None]
    ) -> None:
        super().__init__(name=spec.name, daemon=True)
        self._context, self._spec = context, spec
        self._report = functools.partial(report, self)
        self._tasks: queue.SimpleQueue[m.Survey | AttemptRunner | None] = queue.SimpleQueue()
        self._dismissed = threading.Event()

    @property
    def is_dismissed(self) -> bool:
        return self._dismissed.is_set()

    def give(self, task: m.Survey | AttemptRunner) -> None:
        self._tasks.put(task)

    def dismiss(self) -> None:
        self._dismissed.set()
        self._tasks.put(None)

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
            self._report(m.NodeConnected(self.name, facts))
            while task := self._tasks.get():
                if isinstance(task, m.Survey):
                    if task.has_strays:
                        node.call(STOP_JOBS, RunJobs(context.run, keep=task.resumed_job))
                    survey(context, node, task.cells)
                    self._report(m.NodeSurveyed(self.name))
                elif task.carry_out(node, remote) is m.Ending.NODE_BUSY:
                    self._wait_until_free(node)

    def _wait_until_free(self, node: Node) -> None:
        while not self._dismissed.wait(BUSY_INTERVAL):
            if node.call(IS_FREE, lock_name(node)):
                self._report(m.NodeFreed(self.name))
                return
