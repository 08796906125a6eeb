"""A scheduler with the test as its workers and its clock."""

import dataclasses
import itertools
from pathlib import Path

from farm.agent.protocol.host import Facts, Gpu
from farm.agent.protocol.turns import Standing
from farm.config.fleet import NodeSpec
from farm.history.records import Blame, CellRecord, Failure, RunRecord
from farm.matrix.cell import Build, Cell
from farm.nodes.providers.provider import Supply
from farm.run.results import exit_status, final_status
from farm.run.scheduler import messages as m
from farm.run.scheduler.placement import Experience
from farm.run.scheduler.scheduler import Scheduler

PASSED = m.Outcome(m.Ending.PASSED)
BROKEN_CODE = m.Outcome(m.Ending.FAILED, Failure(blame=Blame.CODE, cause="syntax"))
BROKEN_NODE = m.Outcome(m.Ending.NODE_FAILED, Failure(blame=Blame.FLEET, cause="disk"))
JOB_IDS = map(str, itertools.count())


def cell(name, **more):
    return Cell(id=name, matrix="m", values={}, source=Path(), bind=lambda _: Build(), **more)


def node(name):
    """Its name is also its label."""
    return NodeSpec(name=name, jobs=4, labels=frozenset([name]))


def facts(name):
    """A node whose name starts with `gpu` has one."""
    gpus = (Gpu(name="H100", compute_cap="9.0", memory=1, driver="580"),) * name.startswith("gpu")
    return Facts(arch="", cores=1, memory=1, free_disk=1, gpus=gpus)


def new_run(cells):
    records = tuple(CellRecord(id=it.id, matrix="m", values={}) for it in cells)
    return RunRecord(id="run", matrix="m", started=0, out="", cells=records)


class Schedule:
    def __init__(self, cells, nodes, *, seconds=None, warm=None, fail_fast=False):
        experience = Experience(seconds or {}, warm or {})
        self.scheduler = Scheduler(new_run(cells), cells, experience, JOB_IDS, fail_fast=fail_fast)
        self.now = 0
        self.commands = []
        self.saved = {}
        self.started = {}
        """Each node's latest `Start`."""
        self.taken = {}
        """By node, the parties that are ahead in its line. Any other node grants each turn at once."""
        self.asked = {}
        self.offer(nodes)

    def send(self, event):
        commands = self.scheduler.handle(event, m.Now(self.now, self.now))
        self.commands += commands
        self.saved |= {it.cell.id: it.cell for it in commands if isinstance(it, m.SaveCell)}
        self.started |= {it.node: it for it in commands if isinstance(it, m.Start)}
        for asked in (it for it in commands if isinstance(it, m.AskTurn)):
            self.asked[asked.node] = asked
            self.move(asked.node, *self.taken.get(asked.node, ()))
        return commands

    def move(self, name, *ahead, must_give_way=False):
        self.send(m.TurnMoved(name, self.asked[name].turn, Standing(ahead, must_give_way)))

    def offer(self, nodes, pending=None):
        return self.send(m.NodesOffered([Supply(list(map(node, nodes)), pending, "it was taken back")]))

    def connect(self, *names):
        for name in names:
            self.send(m.NodeConnected(name, facts(name)))
            self.send(m.NodeSurveyed(name))
        return [self.building(name) for name in names]

    def wait(self, seconds=0):
        self.now += seconds
        self.send(m.Tick())

    def building(self, name):
        return next((it.cell for it in self.scheduler.view().attempts if it.node == name), None)

    def reach(self, name, stage):
        return self.send(m.StageReached(self.started[name].job, stage))

    def run_with_backlog(self, name, total):
        self.reach(name, m.Stage.SEND)
        self.send(m.Progressed(self.started[name].job, m.Progress(backlog=5, total=total)))

    def end(self, name, outcome):
        self.send(m.AttemptEnded(self.started[name].job, outcome))

    def was_told(self, kind, name):
        return kind(self.started[name].job) in self.commands

    def exit_status(self):
        run = self.scheduler.view().run
        return exit_status(dataclasses.replace(run, status=final_status(run.cells, interrupted=False)))
