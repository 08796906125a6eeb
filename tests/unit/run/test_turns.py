"""Several runs' schedulers on one fleet, with the nodes' own rule for their lines and a seeded clock."""

import collections
import dataclasses
import itertools
import random

import pytest

from farm.agent.host import line_order
from farm.agent.protocol.turns import LAPSE, LineTicket, Party
from farm.run.scheduler import messages as m
from tests.parts.schedule import PASSED, Schedule, cell

STEP = 0.5
SLACK = 4 * STEP
"""What a change of hands may take: one run has to ask, and another to hear."""


@dataclasses.dataclass
class Build:
    run: "Controller"
    start: m.Start
    ends: float


class Controller(Schedule):
    """Leaves its turns to the fleet."""

    def __init__(self, fleet, name, priority, seconds):
        self.fleet, self.party, self.seconds = fleet, Party(name, priority=priority), seconds
        self.shown, self.arrived, self.first_start, self.is_dead = {}, fleet.now, None, False
        super().__init__(list(map(cell, seconds)), fleet.nodes)
        self.connect(*fleet.nodes)

    def send(self, event):
        for command in self.scheduler.handle(event, m.Now(self.fleet.now, self.fleet.now)):
            match command:
                case m.AskTurn():
                    self.shown[command.node] = LineTicket(self.party, command.turn, command.helper)
                    self.fleet.keep(command.node, self.shown[command.node])
                case m.LeaveLine(node):
                    del self.shown[node], self.fleet.lines[node][self.party.run]
                case m.Start():
                    self.fleet.begin(self, command)
                case m.Stop(job):
                    for build in (it for it in self.fleet.builds.values() if it.start.job == job):
                        build.ends = self.fleet.now


class SharedFleet:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.nodes = [f"node{number}" for number in range(rng.randint(1, 4))]
        self.lines = {node: {} for node in self.nodes}
        self.builds, self.runs, self.now = {}, [], 0
        self.overtaken = collections.Counter()
        """How often a turn that was asked for has seen each other run go first."""
        self.seen = collections.Counter()

    def add_run(self, priority):
        seconds = {f"c{it}": self.random.choice([1, 4, 9]) for it in range(self.random.choice([1, 2, 9]))}
        self.runs.append(Controller(self, f"run{len(self.runs)}", priority, seconds))
        return self.runs[-1]

    def keep(self, node, shown):
        line = self.lines[node]
        line[shown.party.run] = line_order.renewed(shown, line.get(shown.party.run), self.now)
        return line[shown.party.run]

    def show(self, run, node):
        ticket, line = self.keep(node, run.shown[node]), self.lines[node]
        others = [it for it in line.values() if it is not ticket]
        standing = line_order.standing(ticket, others, self.now, node in self.builds)
        line[run.party.run] = ticket._replace(holding=not standing.ahead)
        run.send(m.TurnMoved(node, ticket.turn, standing))

    def begin(self, run, start):
        assert start.node not in self.builds
        line = line_order.in_order(self.lines[start.node].values(), self.now)
        for other in (it for it in line if it.party != run.party and not it.helper):
            assert not start.helper
            assert other.party.priority <= run.party.priority
            if other.party.priority == run.party.priority:
                self.overtaken[other.turn, run.party.run] += 1
        self.seen["helped"] += start.helper
        run.first_start = self.now if run.first_start is None else run.first_start
        seconds = 1000 if start.helper else run.seconds[start.cell.id]
        self.builds[start.node] = Build(run, start, self.now + seconds)

    def step(self):
        self.now += STEP
        for node, build in list(self.builds.items()):
            run, job = build.run, build.start.job
            if self.now >= build.ends or (run.is_dead and build.start.helper):
                del self.builds[node]
                if not run.is_dead:
                    run.send(
                        m.AttemptEnded(job, m.Outcome(m.Ending.CANCELLED) if build.start.helper else PASSED)
                    )
            elif not run.is_dead:
                run.send(m.StageReached(job, m.Stage.SEND))
                run.send(m.Progressed(job, m.Progress(backlog=1, total=9)))
        living = [run for run in self.runs if not run.is_dead]
        for run in self.random.sample(living, len(living)):
            run.send(m.Tick())
            for node in list(run.shown):
                if node in run.shown:
                    self.show(run, node)

    def play(self, seconds):
        for _ in range(int(seconds / STEP)):
            self.step()

    def finish(self):
        for steps in itertools.count():
            assert steps < 2000, "a run starves"
            if all(run.is_dead or run.scheduler.is_settled for run in self.runs):
                return
            self.step()


def test_runs_go_by_priority_and_then_by_turns_and_none_starves():
    seen = collections.Counter()
    for seed in range(100):
        fleet = SharedFleet(seed)
        for _ in range(4):
            fleet.add_run(fleet.random.choice([0, 0, 0, -1, 1]))
            fleet.play(fleet.random.randint(0, 8))
        fleet.finish()
        assert max(fleet.overtaken.values(), default=0) <= 1, seed
        seen.update(fleet.seen, turns=len(fleet.overtaken))
    assert min(seen["helped"], seen["turns"]) > 50


@pytest.mark.parametrize("others_die", [False, True])
def test_an_urgent_run_starts_when_the_first_cell_ends_or_at_once_on_a_helping_node(others_die):
    for seed in range(100):
        fleet = SharedFleet(seed)
        for _ in range(fleet.random.randint(1, 3)):
            fleet.add_run(0)
        fleet.play(fleet.random.randint(1, 20))
        free_at = [
            build.ends if (build := fleet.builds.get(node)) and not build.start.helper else fleet.now
            for node in fleet.nodes
        ]
        for run in fleet.runs:
            run.is_dead = others_die
        urgent = fleet.add_run(5)
        fleet.finish()
        assert urgent.first_start <= max(min(free_at), urgent.arrived + LAPSE * others_die) + SLACK, seed
