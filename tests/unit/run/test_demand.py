"""How many machines a run asks for, and when it gives them back."""

import itertools
import random

from farm.agent.protocol.turns import Party
from farm.nodes.providers.pools.records import MachineState, PoolMachine
from farm.nodes.providers.pools.sizing import Setbacks, numbers_to_start
from farm.nodes.providers.provider import Supply
from farm.run.scheduler import messages as m
from tests.parts.schedule import PASSED, Schedule, cell, node

IDLE = 60


class WithPools(Schedule):
    """Beside the listed nodes there is a pool for each of `limits`, whose name is its label."""

    def __init__(self, cells, listed="", **limits):
        self.listed, self.limits = listed, limits
        super().__init__(cells, {})

    def offer(self, machines, problem=""):
        pools = [
            Supply(
                list(map(node, machines.get(pool, ()))),
                None if problem else frozenset([pool]),
                limit=limit,
                idle=IDLE,
                problem=problem,
            )
            for pool, limit in self.limits.items()
        ]
        return self.send(m.NodesOffered([Supply(list(map(node, self.listed))), *pools]))

    def wanted(self):
        return [demand.more for demand in self.scheduler.demands()[1:]]

    def unwanted(self):
        return self.scheduler.demands()[1].unwanted


def test_only_cells_that_no_node_will_take_ask_for_machines_from_the_first_pool_with_room():
    cells = [*map(cell, "abcde"), cell("f", labels=frozenset(["big"])), cell("later", after=("a",))]
    assert WithPools(cells, "xy", small=2, big=9).wanted() == [2, 2]
    assert WithPools(cells[:2], "xy", small=2).wanted() == [0]


def test_a_node_that_is_lost_or_another_runs_is_not_counted_on():
    it = WithPools(list(map(cell, "ab")), "xy", small=9)
    it.taken = {"x": [Party("other")]}
    it.connect("x")
    assert it.wanted() == [1]
    it.send(m.NodeUnreachable("y", "silent"))
    assert it.wanted() == [2]


def test_a_pool_whose_first_machine_has_no_gpu_is_asked_for_no_more():
    it = WithPools([cell("a", gpu=True)], small=9)
    assert it.wanted() == [1]
    it.offer({"small": "x"})
    it.connect("x")
    assert it.wanted() == [0]
    it.wait()
    assert it.saved["a"].failure.cause == "no node has a GPU"


def test_an_idle_machine_is_given_back_but_not_while_a_cell_is_checked_and_is_not_lost():
    it = WithPools([cell("a")], small=2)
    it.offer({"small": "xy"})
    it.connect(*"xy")
    it.wait()
    it.wait(IDLE - 1)
    it.reach("x", m.Stage.CHECK)
    it.wait(2)
    assert it.unwanted() == {}
    it.reach("x", m.Stage.PUBLISH)
    it.wait()
    assert it.unwanted() == {"y": ""}
    assert it.offer({"small": "xy"}) == it.offer({"small": "x"}) == []
    assert not any(record.lost for record in it.scheduler.view().run.nodes)


def test_cells_fail_with_the_reason_once_the_pool_gives_up():
    it = WithPools([cell("a", labels=frozenset(["small"]))], "x", small=2)
    it.wait(10_000)
    assert not it.saved
    it.offer({}, problem="no capacity")
    it.wait()
    assert (it.saved["a"].failure.cause, it.exit_status()) == ("no node is left to build it: no capacity", 3)


def test_failures_that_come_together_count_once_and_three_rounds_end_the_wait():
    setbacks, now = Setbacks(), 0
    for pause in (2, 10):
        for _ in range(4):
            setbacks.add(began=now, now=now + 1)
        now += 1 + pause
        assert (setbacks.allow_start(now - 0.1), setbacks.allow_start(now)) == (False, True)
        assert not setbacks.is_hopeless(now - 0.1)
    setbacks.add(began=now, now=now)
    assert (setbacks.is_hopeless(now + 299), setbacks.is_hopeless(now + 300)) == (True, False)


def test_however_late_orders_and_offers_arrive_no_machine_is_started_without_a_cell_or_past_the_limit():
    vanished = 0
    for seed in range(150):
        rng, names = random.Random(seed), map("m{}".format, itertools.count())
        limit, cells = rng.randint(1, 5), [cell(f"c{it}") for it in range(rng.randint(1, 7))]
        it, machines, connecting, lost, started = WithPools(cells, small=limit), {}, [], 0, 0
        order = it.scheduler.demands()[1]
        for step in itertools.count():
            assert step < 5000, seed
            if it.scheduler.is_settled:
                break
            it.wait(1)
            order = it.scheduler.demands()[1] if rng.random() < 0.3 else order
            for number in numbers_to_start(machines.values(), order, limit):
                name, started = next(names), started + 1
                machines[name] = PoolMachine(name=name, number=number)
            for name, machine in list(machines.items()):
                if name in order.unwanted and rng.random() < 0.2:
                    del machines[name]
                elif name in order.unwanted or (
                    machine.state is MachineState.STARTING and rng.random() < 0.2
                ):
                    state = MachineState.STOPPING if name in order.unwanted else MachineState.READY
                    machines[name] = PoolMachine(name=name, number=machine.number, state=state)
                if it.building(name) and rng.random() < 0.1:
                    vanishes = lost < 3 and rng.random() < 0.3
                    lost += vanishes
                    it.send(m.NodeUnreachable(name, "gone")) if vanishes else it.end(name, PASSED)
            if connecting and rng.random() < 0.5:
                it.connect(connecting.pop())
            if rng.random() < 0.3:
                ready = [name for name, each in machines.items() if each.state is MachineState.READY]
                connecting += [
                    each.spec.name for each in it.offer({"small": ready}) if isinstance(each, m.Connect)
                ]
            assert len({each.number for each in machines.values()}) == len(machines) <= limit, seed
        assert {record.status for record in it.saved.values()} == {"passed"}, seed
        assert started <= min(limit, len(cells)) + lost, seed
        vanished += lost
    assert vanished > 50
