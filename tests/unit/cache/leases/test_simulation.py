"""Random fleets build random graphs against the lease table, with crashes, delays, retries and failures."""

import collections
import heapq
import itertools
import random

import pytest

from farm.cache.leases.evidence import NodeReport
from farm.cache.leases.table import HeldLookup, LeaseTable


class Bazel:
    def __init__(self, name, slots, wanted):
        self.name, self.slots = name, slots
        self.todo = set(wanted)
        self.finished = set()
        self.queued = []
        self.running = {}
        self.failed = set()
        self.free = slots
        self.alive = True


class Simulation:
    def __init__(self, seed, faults, cores=(1,)):
        self.random = rng = random.Random(seed)
        self.faults = faults
        self.table = LeaseTable()
        self.now = 0.0
        self.events = []
        self.order = itertools.count()
        self.store = set()
        self.held = {}
        self.ran = collections.Counter()
        actions = [b"%d" % number for number in range(rng.randint(5, 40))]
        self.needs = {
            it: set(rng.sample(actions[:n], min(n, rng.randint(0, 2)))) for n, it in enumerate(actions)
        }
        self.seconds = {action: rng.choice([0.05, 1, 4, 30]) * rng.uniform(0.5, 1.5) for action in actions}
        fates = ["uploads"] * 8 + ["fails", "unshared"] * faults
        self.fate = {action: rng.choice(fates) for action in actions}
        self.nodes = [Bazel(f"node{n}", rng.randint(1, 6), actions) for n in range(rng.randint(2, 5))]
        self.cores = {action: rng.choice(cores) for action in actions}

    def after(self, seconds, event, *arguments):
        heapq.heappush(self.events, (self.now + seconds, next(self.order), event, arguments))

    def delay(self):
        return self.random.uniform(0, 1.5 if self.faults and self.random.random() < 0.1 else 0.05)

    def run(self):
        for node in self.nodes:
            self.after(self.random.uniform(0, 3), self.boot, node)
        for node in self.nodes[1:]:
            if self.faults and self.random.random() < 0.4:
                self.after(self.random.uniform(3, 40), self.crash, node)
        self.after(1, self.tick)
        # Even one node that runs everything alone, after waiting in vain for each action twice, ends by then.
        limit = sum(3 * seconds + 20 for seconds in self.seconds.values())
        while any(node.alive and len(node.finished) < len(self.needs) for node in self.nodes):
            self.now, _, event, arguments = heapq.heappop(self.events)
            assert self.now < limit, "the fleet hangs"
            event(*arguments)
            assert not any(lookup.key in self.store for lookup in self.held), "a wake-up was lost"

    def boot(self, node):
        self.report(node)
        self.ask_for_ready(node)

    def crash(self, node):
        node.alive = False
        if self.random.random() < 0.5:  # Only Bazel died, and the node says so.
            self.answer(self.table.close(node.name, self.now))

    def tick(self):
        self.answer(self.table.expire(self.now))
        self.after(1, self.tick)

    def report(self, node):
        if node.alive:
            ages = [self.now - start for start in node.running.values()]
            report = NodeReport(slots=node.slots, ages=ages, failed=frozenset(node.failed))
            node.failed.clear()
            self.answer(self.table.report(node.name, report, self.now))
            self.after(0.5 + self.delay(), self.report, node)

    def ask_for_ready(self, node):
        for action in sorted(node.todo):
            if self.needs[action] <= node.finished:
                node.todo.remove(action)
                self.after(self.delay(), self.ask, node, action)

    def ask(self, node, action):
        if not node.alive:
            return
        if action in self.store:
            self.after(self.delay(), self.finish, node, action)
            return
        lookup = HeldLookup(
            key=action, session=self.table.sessions[node.name], target=f"//:{int(action) % 4}"
        )
        self.held[lookup] = node
        self.answer(self.table.ask(lookup, self.now))
        if self.faults and self.random.random() < 0.2:
            self.after(self.random.uniform(0, 10), self.time_out, lookup)

    def time_out(self, lookup):
        if node := self.held.pop(lookup, None):
            self.table.withdraw(lookup)
            self.after(self.delay(), self.ask, node, lookup.key)

    def answer(self, lookups):
        for lookup in lookups:
            node = self.held.pop(lookup)
            answer_is_lost = self.faults and self.random.random() < 0.05
            step = self.ask if answer_is_lost or lookup.key in self.store else self.execute
            self.after(self.delay(), step, node, lookup.key)

    def execute(self, node, action):
        if not node.alive:
            return
        if node.running and self.cores[action] > node.free:
            node.queued.append(action)
            return
        node.free -= self.cores[action]
        self.ran[action] += 1
        node.running[action] = self.now
        self.after(self.seconds[action], self.exit, node, action)

    def exit(self, node, action):
        del node.running[action]
        node.free += self.cores[action]
        queued, node.queued = node.queued, []
        for waiting in queued:
            self.execute(node, waiting)
        if self.fate[action] == "fails":
            node.failed.add(f"//:{int(action) % 4}")
        self.after(self.delay(), self.upload if self.fate[action] == "uploads" else self.finish, node, action)

    def upload(self, node, action):
        if node.alive:
            self.store.add(action)
            self.answer(self.table.stored(action, self.now))
            self.finish(node, action)

    def finish(self, node, action):
        node.finished.add(action)
        self.ask_for_ready(node)


@pytest.mark.parametrize("seed", range(40))
def test_without_faults_every_action_runs_exactly_once(seed):
    simulation = Simulation(seed, faults=False)
    simulation.run()
    assert simulation.ran == dict.fromkeys(simulation.needs, 1)


def test_actions_that_queue_for_several_cores_seldom_lose_their_leases():
    """Those that run twice go to a node that is idle, or had their process taken for another's."""
    simulations = [Simulation(seed, faults=False, cores=(1, 1, 4, 6)) for seed in range(40)]
    for simulation in simulations:
        simulation.run()
    assert sum(it.ran.total() for it in simulations) <= 1.06 * sum(len(it.ran) for it in simulations)


@pytest.mark.parametrize("seed", range(120))
def test_with_faults_every_live_node_finishes_and_nothing_is_left(seed):
    simulation = Simulation(seed, faults=True, cores=(1, 1, 1, 4))
    simulation.run()
    for node in simulation.nodes:
        simulation.answer(simulation.table.close(node.name, simulation.now))
    assert not simulation.held
    assert not simulation.table._actions
