import dataclasses
from pathlib import Path

import pytest

from farm.config.fleet import NodeSpec
from farm.errors import NodeLost
from farm.history.journal import Journal
from farm.history.records import Blame, CellRecord, Failure, RunRecord, Status
from farm.matrix.cell import Build, Cell
from farm.nodes.facts import Facts, Gpu
from farm.run.results import exit_status, final_status
from farm.run.scheduler.messages import Outcome
from farm.run.scheduler.placement import Experience
from farm.run.scheduler.recorder import Ledger
from farm.run.scheduler.scheduler import MAX_ATTEMPTS, Board

PASSED = Outcome(status=Status.PASSED)
BROKEN_CODE = Outcome(status=Status.FAILED, failure=Failure(blame=Blame.CODE, cause="syntax"))


def broken_fleet(cause="disk"):
    return Outcome(status=Status.FAILED, failure=Failure(blame=Blame.FLEET, cause=cause))


def cell(name, **more):
    return Cell(id=name, matrix="m", values={}, source=Path(), bind=lambda _: Build(), **more)


class Run:
    """A board with the test as its workers. A node whose name starts with `gpu` has one."""

    def __init__(self, home, cells, nodes, seconds=None, warm=None):
        self.journal = Journal(home)
        records = tuple(CellRecord(id=it.id, matrix="m", values={}) for it in cells)
        record = RunRecord(id="run", matrix="m", started=0, out="", cells=records)
        self.journal.save_run(record)
        experience = Experience(seconds or {}, warm or {})
        self.board = Board(Ledger(self.journal, record, self), cells, experience, fail_fast=False)
        self.board.open([NodeSpec(name=name, jobs=4, labels=frozenset([name])) for name in nodes])
        for name, member in self.board.roster.members.items():
            gpus = (Gpu(name="H100", compute_cap="9.0", memory=1, driver="580"),) * name.startswith("gpu")
            self.board.arrive(member, object(), Facts(arch="", cores=1, memory=1, free_disk=1, gpus=gpus))

    def say(self, message):
        pass

    def changed(self, cell):
        pass

    def take(self, node):
        work = self.board.offer(self.board.roster.members[node])
        if work:
            self.board.launch(work)
        return work and work.cell.id

    def end(self, node, outcome):
        self.board.finish(self.board.live[node], outcome)

    def saved(self):
        return {cell.id: cell for cell in self.journal.run().cells}

    def exit_status(self):
        run = self.journal.run()
        return exit_status(dataclasses.replace(run, status=final_status(run.cells, interrupted=False)))


@pytest.fixture
def run(tmp_path):
    return lambda *arguments, **options: Run(tmp_path, *arguments, **options)


def test_the_longest_cell_starts_first(run):
    it = run(
        [cell("short"), cell("long"), cell("middle")], "xyz", seconds={"short": 1, "long": 99, "middle": 9}
    )
    assert [it.take(node) for node in "xyz"] == ["long", "middle", "short"]


def test_a_cell_waits_for_its_warm_node_whichever_connects_first(run):
    it = run([cell("a")], "xy", warm={"a": "y"})
    assert [it.take("x"), it.take("y")] == [None, "a"]


def test_a_warm_cell_does_not_overtake_a_much_longer_one(run):
    it = run(
        [cell("a"), cell("b"), cell("c")], "x", seconds={"a": 100, "b": 90, "c": 5}, warm={"b": "x", "c": "x"}
    )
    order = []
    for _ in range(3):
        order.append(it.take("x"))
        it.end("x", PASSED)
    assert order == ["b", "a", "c"]


def test_requirements_are_respected_and_impossible_ones_fail(run):
    cells = [cell("any"), cell("cuda", gpu=True), cell("odd", gpu=True, labels=frozenset(["cpu"]))]
    it = run(cells, ["cpu", "gpu"])
    assert [it.take("gpu"), it.take("cpu")] == ["cuda", "any"]
    it.board.tick()
    assert it.saved()["odd"].failure.cause == "no node has the label cpu and a GPU"


def test_a_failure_of_the_code_is_final_and_skips_its_dependents(run):
    it = run([cell("base"), cell("addon", after=("base",))], "xy")
    assert [it.take("x"), it.take("y")] == ["base", None]
    it.end("x", BROKEN_CODE)
    assert [cell.status for cell in it.saved().values()] == ["failed", "skipped"]
    assert it.board.settled.is_set()
    assert it.exit_status() == 1


def test_a_failure_of_the_fleet_moves_the_cell_a_bounded_number_of_times(run):
    it = run([cell("a")], "xy")
    assert it.take("x") == "a"
    it.end("x", broken_fleet())
    assert it.take("x") is None
    for _ in range(MAX_ATTEMPTS - 1):
        assert it.take("y") == "a"
        it.end("y", broken_fleet())
        it.board.roster.members["y"].strikes.clear()
    assert it.saved()["a"].status == "failed"
    assert it.exit_status() == 3


def test_a_node_that_keeps_failing_is_set_aside_unless_others_fail_alike(run):
    it = run([cell(name) for name in "abcd"], "xy")
    for name in "abc":
        assert it.take("x") == name
        it.end("x", broken_fleet())
    assert it.take("x") is None
    assert it.take("y") == "d"
    it.end("y", PASSED)
    assert it.take("y") == "a"
    it.end("y", broken_fleet())
    assert it.take("x") == "a"


def test_an_idle_node_helps_where_most_is_left_and_stops_with_the_cell(run):
    it = run([cell("a"), cell("b")], "xyz")
    assert [it.take(node) for node in "xyz"] == ["a", "b", None]
    for node, remaining in (("x", 10), ("y", 500)):
        it.board.live[node].backlog, it.board.live[node].total = 5, remaining
    assert it.take("z") == "b"
    it.end("y", Outcome(status=Status.PASSED, executed=6, findings={"cached": 9}))
    assert it.board.live["z"].stopping
    it.end("z", Outcome(status=Status.CANCELLED, executed=4))
    assert (it.saved()["b"].executed, it.saved()["b"].cached, it.saved()["b"].retries) == (10, 5, 0)


def test_a_helper_is_recalled_for_the_cell_of_a_lost_node(run):
    it = run([cell("a"), cell("b")], "xyz")
    assert [it.take("x"), it.take("y")] == ["a", "b"]
    it.board.live["x"].backlog = 5
    assert it.take("z") == "a"
    it.board.lose(it.board.roster.members["y"], NodeLost("gone"), may_return=True)
    it.board.tick()
    assert it.board.live["z"].stopping
    it.end("z", Outcome(status=Status.CANCELLED))
    assert it.take("z") == "b"
