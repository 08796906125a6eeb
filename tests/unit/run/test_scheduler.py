from farm.agent.protocol.turns import Party, Standing
from farm.history.activity import NodeWait
from farm.run.scheduler import messages as m
from farm.run.scheduler.scheduler import MAX_ATTEMPTS, RETURN_PATIENCE
from tests.parts.schedule import BROKEN_CODE, BROKEN_NODE, PASSED, Schedule, cell, facts, node


def test_the_longest_cell_starts_first():
    seconds = {"short": 1, "long": 99, "middle": 9}
    it = Schedule(list(map(cell, seconds)), "xyz", seconds=seconds)
    assert it.connect(*"xyz") == ["long", "middle", "short"]


def test_a_cell_waits_for_its_warm_node_whichever_connects_first():
    assert Schedule([cell("a")], "xy", warm={"a": "y"}).connect(*"xy") == [None, "a"]


def test_a_warm_cell_does_not_overtake_a_much_longer_one():
    it = Schedule(list(map(cell, "abc")), "x", seconds={"a": 100, "b": 90, "c": 5}, warm={"b": "x", "c": "x"})
    order = it.connect("x")
    for _ in range(2):
        it.end("x", PASSED)
        order.append(it.building("x"))
    assert order == ["b", "a", "c"]


def test_requirements_are_respected_and_impossible_ones_fail():
    cells = [cell("any"), cell("cuda", gpu=True), cell("odd", gpu=True, labels=frozenset(["cpu"]))]
    it = Schedule(cells, ["cpu", "gpu"])
    assert it.connect("gpu", "cpu") == ["cuda", "any"]
    it.wait()
    assert it.saved["odd"].failure.cause == "no node has the label cpu and a GPU"


def test_fail_fast_with_two_demands_and_no_usable_node_settles_every_cell():
    it = Schedule([cell(name, labels=frozenset(name)) for name in "xy"], "xy", fail_fast=True)
    for name in "xy":
        it.send(m.NodeUnreachable(name, "refused"))
    it.wait()
    assert [it.saved[name].status for name in "xy"] == ["failed", "cancelled"]
    assert (it.scheduler.is_settled, it.exit_status()) == (True, 3)


def test_a_cell_that_one_node_refuses_goes_to_another_and_fails_untried_when_all_do():
    it = Schedule([cell("a"), cell("b")], "xy")
    for name, refused in (("x", "ab"), ("y", "a")):
        it.send(m.NodeConnected(name, facts(name)))
        it.send(m.CellsRefused(name, refused, BROKEN_CODE.failure))
        it.send(m.NodeSurveyed(name))
    it.wait()
    assert (it.building("x"), it.building("y")) == (None, "b")
    assert (it.saved["a"].status, it.saved["a"].attempts) == ("failed", ())


def test_a_failure_of_the_code_is_final_and_skips_its_dependents():
    it = Schedule([cell("base"), cell("addon", after=("base",))], "xy")
    assert it.connect(*"xy") == ["base", None]
    it.end("x", BROKEN_CODE)
    assert [record.status for record in it.saved.values()] == ["failed", "skipped"]
    assert (it.scheduler.is_settled, it.exit_status()) == (True, 1)


def test_a_failure_of_a_node_moves_the_cell_a_bounded_number_of_times():
    it = Schedule([cell("a")], "xy")
    it.connect(*"xy")
    while busy := [name for name in "xy" if it.building(name)]:
        it.end(*busy, BROKEN_NODE)
        it.wait()
    nodes = [attempt.node for attempt in it.saved["a"].attempts]
    assert (nodes[:2], len(nodes)) == (["x", "y"], MAX_ATTEMPTS)
    assert (it.saved["a"].status, it.exit_status()) == ("failed", 3)


def test_running_out_of_memory_halves_the_jobs_until_one_is_left():
    it = Schedule([cell("a")], "x")
    it.connect("x")
    slots = []
    while it.building("x"):
        slots.append(it.started["x"].slots)
        it.end("x", m.Outcome(m.Ending.OUT_OF_MEMORY, BROKEN_NODE.failure))
    assert slots == [4, 2, 1]


def test_a_node_that_keeps_failing_is_set_aside_unless_others_fail_alike():
    it = Schedule(list(map(cell, "dabc")), "xy")
    assert it.connect("y", "x") == ["d", "a"]
    for name in "abc":
        assert it.building("x") == name
        it.end("x", BROKEN_NODE)
    assert it.building("x") is None
    it.end("y", PASSED)
    assert it.building("y") == "a"
    it.end("y", BROKEN_NODE)
    it.wait()
    assert it.building("x") == "a"


def test_an_idle_node_helps_where_most_is_left_and_stops_with_the_cell():
    it = Schedule([cell("a"), cell("b")], "xyz")
    assert it.connect(*"xyz") == ["a", "b", None]
    it.run_with_backlog("x", total=10)
    it.run_with_backlog("y", total=500)
    it.wait()
    assert it.building("z") == "b"
    it.reach("z", m.Stage.SEND)
    it.end("y", m.Outcome(m.Ending.PASSED, executed=6, findings=m.Findings(steps={}, cached=9)))
    assert it.was_told(m.Stop, "z")
    it.end("z", m.Outcome(m.Ending.CANCELLED, executed=4))
    assert (it.saved["b"].executed, it.saved["b"].cached, it.saved["b"].retries) == (10, 5, 0)


def test_a_helper_is_recalled_for_the_cell_of_a_lost_node():
    it = Schedule([cell("a"), cell("b")], "xyz")
    it.connect(*"xyz")
    it.run_with_backlog("x", total=10)
    it.wait()
    it.reach("z", m.Stage.SEND)
    it.send(m.NodeUnreachable("y", "gone"))
    it.wait()
    assert it.was_told(m.Stop, "z")
    it.end("z", m.Outcome(m.Ending.CANCELLED))
    assert it.building("z") == "b"


def test_a_cell_says_whom_it_waits_for_and_takes_whichever_node_is_free_first():
    it = Schedule([cell("a")], "xy", warm={"a": "x"})
    it.taken = {"x": [Party("nightly"), Party("next")], "y": [Party("release")]}
    assert it.connect(*"xy") == [None, None]
    assert it.scheduler.view().waits[0] == NodeWait(node="y", ahead=(Party("release"),), cells=("a",))
    it.move("y")
    it.wait()
    assert (it.building("y"), it.scheduler.view().waits) == ("a", ())
    assert m.LeaveLine("x") in it.commands


def test_a_turn_that_was_given_up_starts_nothing():
    it = Schedule(list(map(cell, "ab")), "x")
    it.connect("x")
    first, it.taken = it.asked["x"], {"x": [Party("other")]}
    it.end("x", PASSED)
    it.send(m.TurnMoved("x", first.turn, Standing()))
    assert it.building("x") is None


def test_a_helper_gives_way_to_another_run_and_helps_again_afterwards():
    it = Schedule([cell("a")], "xy")
    it.connect(*"xy")
    it.run_with_backlog("x", total=10)
    it.wait()
    it.reach("y", m.Stage.SEND)
    it.move("y", must_give_way=True)
    assert it.was_told(m.Stop, "y")
    it.taken = {"y": [Party("other")]}
    it.end("y", m.Outcome(m.Ending.CANCELLED))
    it.wait()
    assert (it.building("y"), it.scheduler.view().waits) == (None, ())
    it.move("y")
    assert it.building("y") == "a"


def test_a_helper_is_recalled_when_the_only_idle_node_is_another_runs():
    it = Schedule([cell("a"), cell("b")], "wxyz")
    it.taken = {"w": [Party("other")]}
    it.connect(*"xyzw")
    it.run_with_backlog("x", total=10)
    it.wait()
    it.reach("z", m.Stage.SEND)
    it.send(m.NodeUnreachable("y", "gone"))
    it.wait()
    it.wait()
    assert it.was_told(m.Stop, "z")


def test_a_cancel_keeps_a_cell_from_publishing_unless_it_has_begun_to():
    it = Schedule(list(map(cell, "abc")), "xyz")
    it.connect(*"xyz")
    for name, stage in zip("xyz", (m.Stage.SEND, m.Stage.CHECK, m.Stage.PUBLISH), strict=True):
        it.reach(name, stage)
    it.send(m.Cancelled())
    answers = it.reach("x", m.Stage.CHECK) + it.reach("y", m.Stage.PUBLISH)
    assert not [answer for answer in answers if isinstance(answer, m.Proceed)]
    it.end("z", PASSED)
    assert [record.status for record in it.saved.values()] == ["cancelled", "cancelled", "passed"]


def test_a_node_that_its_provider_offers_again_is_used_again():
    it = Schedule([cell("a")], "x")
    it.connect("x")
    it.reach("x", m.Stage.SEND)
    assert m.Disconnect("x") in it.offer("", pending=frozenset())
    it.wait(10 * RETURN_PATIENCE)
    assert m.Connect(node("x")) in it.offer("x")
    assert it.connect("x") == ["a"]
    assert [survey.has_strays for survey in it.commands if isinstance(survey, m.Survey)] == [False, True]
