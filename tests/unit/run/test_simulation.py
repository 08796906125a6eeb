"""Seeded runs with every kind of trouble at random. Each must end, with one final status for each cell."""

import collections
import dataclasses
import random

import pytest

from farm.agent.protocol.turns import Party, Standing
from farm.history.records import Status
from farm.nodes.providers.provider import Supply
from farm.run.opening import reopened
from farm.run.scheduler import messages as m
from farm.run.scheduler.placement import Experience
from farm.run.scheduler.scheduler import MAX_ATTEMPTS, Scheduler
from tests.parts import schedule

MOST_STEPS = 50_000
TROUBLED_STEPS = 600
"""After this the world calms down: what is lost stays lost, and what works goes on working."""
FAILURES = (
    schedule.BROKEN_CODE,
    schedule.BROKEN_NODE,
    m.Outcome(m.Ending.OUT_OF_MEMORY, schedule.BROKEN_NODE.failure),
)


@dataclasses.dataclass
class Job:
    start: m.Start
    stage: int = 0
    """How many stages it has been allowed to begin."""
    stopping: bool = False


class World:
    """Plays the workers, the provider, the user and the history, and checks every command."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.names = rng.sample(["x", "y", "z", "gpu1", "gpu2"], rng.randint(1, 5))
        self.cells = []
        for number in range(rng.randint(1, 10)):
            after = tuple(it.id for it in self.cells if rng.random() < 0.15)
            labels = frozenset(rng.sample(self.names, int(rng.random() < 0.25)))
            more = {"gpu": rng.random() < 0.15, "allow_failure": rng.random() < 0.2}
            self.cells.append(schedule.cell(f"c{number}", after=after, labels=labels, **more))
        self.fail_fast, self.trouble = rng.random() < 0.3, rng.choice([0, 0.01, 0.05, 0.2])
        self.dead = {name for name in self.names if rng.random() < self.trouble * 2}
        self.saved = {record.id: record for record in schedule.new_run(self.cells).cells}
        self.published, self.seen = set(), set()
        self.now = self.steps = 0
        self.start_controller()

    def start_controller(self):
        run = dataclasses.replace(schedule.new_run([]), cells=tuple(self.saved.values()))
        run = reopened(run)
        self.saved = {record.id: record for record in run.cells}
        self.attempts_before = {record.id: record.retries for record in run.cells}
        self.scheduler = Scheduler(
            run, self.cells, Experience({}, {}), schedule.JOB_IDS, fail_fast=self.fail_fast
        )
        self.nodes, self.jobs, self.cancelled = {}, {}, False
        self.asked, self.granted = {}, {}
        self.published = set()
        self.offer()

    def offer(self):
        offered = [schedule.node(name) for name in self.names if not self.is_unlucky()]
        self.send(m.NodesOffered([Supply(offered, frozenset() if self.is_unlucky() else None, "gone")]))

    def is_unlucky(self, times=1):
        return self.steps < TROUBLED_STEPS and self.random.random() < self.trouble * times

    def send(self, event):
        self.seen.add(type(event))
        for command in self.scheduler.handle(event, m.Now(self.now, self.now)):
            self.carry_out(command)

    def carry_out(self, command):
        match command:
            case m.Connect(spec):
                assert spec.name not in self.nodes
                self.nodes[spec.name] = "connecting"
            case m.Disconnect(name):
                del self.nodes[name]
            case m.Survey():
                self.nodes[command.node] = "surveying"
            case m.AskTurn():
                assert command.node not in [it.start.node for it in self.jobs.values()]
                self.asked[command.node] = command
                self.granted[command.node] = command.holding
            case m.LeaveLine(name):
                del self.asked[name]
            case m.Start():
                self.check_start(command)
                self.jobs[command.job] = Job(command)
            case m.Proceed(job):
                self.jobs[job].stage += 1
                if self.jobs[job].stage == len(m.Stage):
                    assert not self.cancelled
                    self.published.add(self.jobs[job].start.cell.id)
            case m.Stop(job) if job in self.jobs:
                self.jobs[job].stopping = True
            case m.Drop(job):
                self.jobs.pop(job, None)
            case m.SaveCell(record):
                before, self.saved[record.id] = self.saved[record.id], record
                assert not before.status.final or before.status is record.status
                assert record.status is not Status.CANCELLED or record.id not in self.published

    def check_start(self, start):
        assert self.granted.pop(start.node)  # Each attempt has a turn of its own.
        assert self.asked[start.node].helper == start.helper
        cell, record, others = start.cell, self.saved[start.cell.id], [it.start for it in self.jobs.values()]
        assert self.nodes[start.node] == "ready"
        assert start.node not in [it.node for it in others]
        assert start.helper or cell not in [it.cell for it in others if not it.helper]
        assert start.job in [attempt.job for attempt in record.attempts]  # Saved before it is acted on.
        assert cell.labels <= {start.node}
        assert start.node.startswith("gpu") or not cell.gpu
        assert all(self.saved[upstream].status is Status.PASSED for upstream in cell.after)
        assert record.retries < max(MAX_ATTEMPTS, self.attempts_before[cell.id] + 2)

    def step(self):
        self.steps += 1
        self.now += self.random.choice([0.1, 0.1, 0.1, 3])
        if self.is_unlucky(0.1):
            self.start_controller()
        elif self.is_unlucky(0.03):
            self.cancelled = True
            self.send(m.Cancelled())
        actions = [self.offer, lambda: self.send(m.Tick())]
        actions += [lambda name=name: self.step_node(name) for name in self.nodes]
        actions += [lambda job=job: self.step_job(job) for job in self.jobs.values()] * 2
        self.random.choice(actions)()

    def step_node(self, name):
        state = self.nodes[name]
        # A worker that is publishing does not use its node, so it cannot find it gone.
        publishing = any(it.start.node == name and it.stage == len(m.Stage) for it in self.jobs.values())
        if (name in self.dead or self.is_unlucky()) and not publishing:
            self.nodes[name] = "connecting"
            self.dead |= {name} if self.is_unlucky() else set()
            self.send(m.NodeUnreachable(name, "silent", may_return=not self.is_unlucky()))
        elif state == "connecting":
            self.send(m.NodeConnected(name, schedule.facts(name)))
        elif state == "surveying":
            refused = [it.id for it in self.cells if self.is_unlucky()]
            self.send(m.CellsRefused(name, refused, schedule.BROKEN_CODE.failure))
            self.nodes[name] = "ready"
            self.send(m.NodeSurveyed(name))
        elif asked := self.asked.get(name):
            is_waiting = self.granted.get(name) is False and self.is_unlucky(3)
            if name in self.granted:
                self.granted[name] = not is_waiting
            standing = Standing([Party("other")] * is_waiting, asked.helper and self.is_unlucky())
            self.send(m.TurnMoved(name, asked.turn, standing))

    def step_job(self, job):
        name, stages = job.start.job, list(m.Stage)
        stage = stages[job.stage - 1] if job.stage else None
        if stage is m.Stage.BUILD and self.random.random() < 0.7:
            self.send(m.Progressed(name, m.Progress(backlog=self.random.randint(0, 3), total=9)))
        elif outcome := self.ending_of(job, stage):
            del self.jobs[name]
            self.send(m.AttemptEnded(name, outcome))
        else:
            self.send(m.StageReached(name, stages[job.stage]))

    def ending_of(self, job, stage):
        if stage is m.Stage.PUBLISH:
            return schedule.BROKEN_CODE if self.is_unlucky() else schedule.PASSED
        if stage is m.Stage.BUILD and self.is_unlucky():
            return m.Outcome(m.Ending.NODE_BUSY)
        if stage is m.Stage.COLLECT and job.stopping and self.random.random() < 0.7:
            return m.Outcome(m.Ending.CANCELLED)
        if stage and self.is_unlucky():
            return self.random.choice(FAILURES)
        return schedule.PASSED if stage is m.Stage.COLLECT and job.start.helper else None

    def play(self):
        while not self.scheduler.is_settled:
            assert self.steps < MOST_STEPS, "the run does not end"
            self.step()
        self.send(m.Tick())
        assert not self.asked, "the run still stands in a line"
        return self.scheduler.view().run


@pytest.mark.parametrize("seeds", [range(first, first + 250) for first in range(0, 1000, 250)], ids=str)
def test_every_run_ends_with_one_final_status_for_each_cell(seeds):
    statuses, events = collections.Counter(), set()
    for seed in seeds:
        world = World(seed)
        run = world.play()
        assert {record.id: record for record in run.cells} == world.saved, seed
        assert not world.jobs, seed
        for record, cell in zip(run.cells, world.cells, strict=True):
            assert record.status.final, seed
            assert all(attempt.status.final for attempt in record.attempts), seed
            can_be_built = any(cell.labels <= {it} and cell.gpu <= it.startswith("gpu") for it in world.names)
            is_owed = can_be_built and all(world.saved[it].status is Status.PASSED for it in cell.after)
            assert record.status is Status.PASSED or world.trouble or world.fail_fast or not is_owed, seed
        statuses.update(record.status for record in run.cells)
        events |= world.seen
    assert len(statuses) == 4
    assert set(m.Event.__args__) - events == {m.Noted, m.CannotStart}
