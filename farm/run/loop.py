"""The one thread that owns the scheduler: it hands it events, and carries out its commands."""

import contextlib
import functools
import itertools
import secrets
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, Self, assert_never

from farm.agent.protocol.turns import Party
from farm.config.fleet import Fleet
from farm.errors import FarmError, FleetError
from farm.history.activity import NodeActivity, RunActivity, write_activity
from farm.history.journal import Journal
from farm.history.records import CellRecord
from farm.nodes.providers.provider import Demand, Provider, Supply, on_demand
from farm.run.attempt import AttemptRunner
from farm.run.cache_link import CacheLink
from farm.run.context import RunContext
from farm.run.opening import OpenRun
from farm.run.prepare import JobPreparer
from farm.run.scheduler import messages as m
from farm.run.scheduler.placement import Experience
from farm.run.scheduler.scheduler import RunView, Scheduler
from farm.run.worker import LEAVE_PATIENCE, Worker
from farm.system.threads import in_background

CANCEL_FILE = "cancel"
"""In a run's folder: how `farm cancel` reaches the controller."""
TICK = 0.2
UPKEEP_INTERVAL = 2.0
ACTIVITY_INTERVAL = 1.0


class Audience(Protocol):
    """Whoever watches a run. It is entered for as long as cells are being built."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *_: object) -> None: ...

    def say(self, message: str) -> None: ...

    def changed(self, cell: CellRecord) -> None: ...

    def show(self, view: RunView) -> None:
        """Called a few times a second."""

    def interrupted(self) -> bool: ...


class RunLoop:
    """Workers and the upkeep thread do all that can block on the network, and post events here."""

    def __init__(
        self,
        run: OpenRun,
        fleet: Fleet,
        journal: Journal,
        cache: CacheLink,
        providers: Sequence[Provider],
        audience: Audience,
    ) -> None:
        record, nodes = run.record, len(fleet.nodes) + len(on_demand(fleet))
        experience = Experience.from_runs(journal.runs(record.matrix, before=record.started))
        job_ids = (f"{record.id}-{secrets.token_hex(4)}" for _ in itertools.count())
        self.scheduler = Scheduler(record, run.cells, experience, job_ids, fail_fast=run.spec.fail_fast)
        self.interrupted = False
        self._events: deque[tuple[m.Event, Worker | None]] = deque()
        self._news = threading.Event()
        self._context = RunContext(
            run=record.id,
            out=Path(record.out),
            spec=run.spec,
            fleet=fleet,
            journal=journal,
            cache=cache,
            preparer=JobPreparer(fleet, journal.home, record.id, Path(record.out), run.spec.compiler_cache),
            # One node has nobody to share with, but leases also let its longest compiles go first.
            sharers=nodes
            if record.leases and (nodes > 1 or fleet.cache.endpoint or run.spec.compiler_cache)
            else 0,
            post=functools.partial(self._post, None),
        )
        self._party = Party(record.id, record.matrix, journal.origin(record.id).who, run.spec.priority)
        self._providers, self._audience = providers, audience
        self._supplies: list[Supply] = []
        self._demands = [Demand()] * len(providers)
        self._workers: dict[str, Worker] = {}
        self._attempts: dict[str, AttemptRunner] = {}
        self._over = threading.Event()
        self._upkeep: threading.Thread | None = None
        self._activity: RunActivity | None = None
        self._activity_due = 0.0

    def call_nodes(self) -> None:
        for provider in self._providers:
            provider.start()
        self._supplies = [provider.poll(Demand()) for provider in self._providers]
        self.handle(m.NodesOffered(self._supplies))

    def build(self) -> None:
        """Returns when every cell is settled."""
        self._upkeep = in_background(self._keep_up)
        next_tick = time.monotonic()
        while not self.scheduler.is_settled:
            if time.monotonic() >= next_tick:
                self._tick()
                next_tick = time.monotonic() + TICK
            self._news.wait(0 if self.scheduler.is_settled else next_tick - time.monotonic())
            self._news.clear()
            for _ in range(len(self._events)):
                event, worker = self._events.popleft()
                if not (worker and worker.is_dismissed):
                    self.handle(event)
        self.handle(m.Tick())

    def dismiss_workers(self) -> None:
        self._over.set()
        if self._upkeep:
            self._upkeep.join()  # Or it could revive the cache, or order machines, after their end.
        for worker in self._workers.values():
            worker.dismiss()
        deadline = time.monotonic() + LEAVE_PATIENCE
        for worker in self._workers.values():
            worker.wait_until_out_of_line(max(0, deadline - time.monotonic()))

    def handle(self, event: m.Event) -> None:
        if isinstance(event, m.AttemptEnded):
            self._attempts.pop(event.job, None)
        for command in self.scheduler.handle(event, m.Now(time.time(), time.monotonic())):
            self._carry_out(command)

    def _post(self, sender: Worker | None, event: m.Event) -> None:
        """Called on any thread. Most events tell of progress, which can wait for the next tick."""
        self._events.append((event, sender))
        if not isinstance(event, m.Progressed):
            self._news.set()

    def _tick(self) -> None:
        cancel_file = self._context.journal.run_folder(self._context.run) / CANCEL_FILE
        if not self.interrupted and (self._audience.interrupted() or cancel_file.exists()):
            self.interrupted = True
            self._audience.say("Stopping the builds.")
            self.handle(m.Cancelled())
        self.handle(m.Tick())
        view = self.scheduler.view()
        self._audience.show(view)
        if time.monotonic() >= self._activity_due:
            self._activity_due = time.monotonic() + ACTIVITY_INTERVAL
            self._note_activity(view)
            self._demands = self.scheduler.demands()

    def _note_activity(self, view: RunView) -> None:
        work = tuple(
            NodeActivity(
                node=it.node,
                cell=it.cell,
                helper=it.helper,
                step=it.progress.step,
                done=it.progress.done,
                total=it.progress.total,
            )
            for it in view.attempts
        )
        activity = RunActivity(work=work, waits=view.waits, priority=self._party.priority)
        if activity != self._activity:
            self._activity = activity
            write_activity(self._context.journal.run_folder(self._context.run), activity)

    def _carry_out(self, command: m.Command) -> None:
        match command:
            case m.Connect(spec):
                worker = self._workers[spec.name] = Worker(self._context, spec, self._party, self._post)
                worker.start()
            case m.Disconnect(node):
                self._workers.pop(node).dismiss()
            case m.Survey():
                self._workers[command.node].give(command)
            case m.AskTurn() | m.LeaveLine():
                self._workers[command.node].queue_up(command)
            case m.Start():
                self._attempts[command.job] = AttemptRunner(self._context, command)
                self._workers[command.node].give(self._attempts[command.job])
            case m.Proceed() | m.Stop() | m.Drop():
                if attempt := self._attempts.get(command.job):
                    attempt.obey(command)
                if isinstance(command, m.Drop):
                    self._attempts.pop(command.job, None)
            case m.SaveCell() | m.SaveRun():
                self._save(command)
            case m.Say(message):
                self._audience.say(message)
            case _:
                assert_never(command)

    def _save(self, command: m.SaveCell | m.SaveRun) -> None:
        """A full disk must not cost hours of building. The whole run is written again at its end."""
        try:
            if isinstance(command, m.SaveRun):
                self._context.journal.save_run(command.run)
            else:
                self._context.journal.save_cell(self._context.run, command.cell)
        except FleetError as error:
            self._audience.say(f"warning: {error}")
        if isinstance(command, m.SaveCell) and command.is_news:
            self._audience.changed(command.cell)

    def _keep_up(self) -> None:
        while not self._over.wait(UPKEEP_INTERVAL):
            with contextlib.suppress(FarmError, OSError):
                if note := self._context.cache.revive():
                    self._context.post(m.Noted(note))
            self._supplies = list(map(self._poll, self._providers, self._demands, self._supplies))
            self._context.post(m.NodesOffered(self._supplies))

    def _poll(self, provider: Provider, demand: Demand, last: Supply) -> Supply:
        try:
            return provider.poll(demand)
        except FarmError as error:
            self._context.post(m.Noted(str(error)))
            return Supply(last.nodes, limit=last.limit, idle=last.idle)  # No more are to be waited for.
