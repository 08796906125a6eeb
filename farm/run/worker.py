"""A thread for each node: it keeps the node connected, and carries out what the board gives it."""

import contextlib
import threading
import time
import traceback

from farm.agent.bazel.flags import Remote
from farm.config.fleet import NodeSpec
from farm.errors import BadInput, FarmError, FleetError, NodeLost
from farm.history.records import Blame, Failure, Status
from farm.nodes.facts import measure_facts
from farm.nodes.node import Node
from farm.run.attempt import carry_out
from farm.run.checks.survey import check_on_arrival
from farm.run.context import Context
from farm.run.job import lock_name
from farm.run.scheduler.messages import Outcome, Stopped, Work

RECONNECT_PATIENCE = 30.0
"""How long a cell stays with a node whose connection broke, before it moves to another."""
RETRY_INTERVAL = 5.0
BUSY_INTERVAL = 2.0


class Worker(threading.Thread):
    def __init__(self, context: Context, spec: NodeSpec) -> None:
        super().__init__(name=spec.name, daemon=True)
        self.gone = threading.Event()
        """Set when the node is known never to return, as when Slurm takes it back."""
        self._context = context
        self._board = context.board
        self._member = context.board.enrol(spec)
        self.left_a_job = spec.name in context.visited
        """Whether the node may be running a job of this run that nobody follows."""

    def run(self) -> None:
        # A build that was taken up may be hours old, so one failed connection does not give it away.
        patient_until = time.monotonic() + RECONNECT_PATIENCE * (self.name in self._board.live)
        while not self.gone.is_set():
            try:
                self._serve()
                return
            except FarmError as error:
                if self._member.facts or time.monotonic() >= patient_until:
                    self.give_up(error)
            except Exception:
                self.give_up(
                    FleetError(traceback.format_exc(), remedy="This is a bug in farm. Please report it.")
                )
            if self._board.settled.wait(RETRY_INTERVAL):
                return

    def give_up(self, error: FarmError) -> None:
        if (work := self._board.live.get(self.name)) and work.on_node:
            self.left_a_job = True
        was_there = self._member.facts is not None or self.left_a_job
        self._board.lose(self._member, error, may_return=was_there and not self.gone.is_set())

    def stop_left_jobs(self) -> None:
        """A last try, for a node that was lost and has not been back since."""
        if not self.gone.is_set():
            with contextlib.suppress(FarmError), contextlib.closing(self._open()):
                pass

    def _open(self) -> Node:
        node = Node.open(self._member.spec, self._context.fleet)
        try:
            if self.left_a_job:
                followed = self._board.live.get(self.name)
                node.call_untyped(
                    "job.operations.stop_run", {"run": self._context.run, "keep": followed and followed.job}
                )
                self.left_a_job = False
        except FarmError:
            node.close()
            raise
        return node

    def _serve(self) -> None:
        with contextlib.closing(self._open()) as node:
            facts = measure_facts(node)
            remote = self._context.cache.reach(node)
            self._board.arrive(self._member, node, facts)
            check_on_arrival(self._context, self._member, node)
            while work := self._board.next_work(self._member):
                outcome = self._attempt(work, node, remote)
                self._board.finish(work, outcome)
                if outcome.status is Status.QUEUED and work.on_node:
                    self._wait_until_free(node)

    def _attempt(self, work: Work, node: Node, remote: Remote) -> Outcome:
        first_break = last_break = float("-inf")
        while True:
            try:
                return carry_out(self._context, work, node, remote)
            except Stopped:
                return Outcome(status=Status.CANCELLED)
            except NodeLost:
                now = time.monotonic()
                # A break after the node has answered again is a new one.
                first_break = now if work.heard > last_break else first_break
                last_break = now
                work.detail = "reconnecting"
                if now - first_break > RECONNECT_PATIENCE or self.gone.wait(1):
                    raise
            except (FarmError, OSError) as error:
                if work.on_node:
                    node.call_untyped("job.operations.stop_run", {"run": self._context.run})
                blame = Blame.CODE if isinstance(error, BadInput) else Blame.FLEET
                cause, fix = str(error).removeprefix(f"{self.name}: "), getattr(error, "remedy", "")
                return Outcome(status=Status.FAILED, failure=Failure(blame=blame, cause=cause, fix=fix))

    def _wait_until_free(self, node: Node) -> None:
        self._board.note(f"{self.name} is busy with another run, and joins this one when it is free.")
        while not self._board.settled.wait(BUSY_INTERVAL):
            if node.call_untyped("job.operations.is_free", lock_name(node))["free"]:
                return
