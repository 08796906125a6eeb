from farm.cache.leases.compiles import CompileLeases
from farm.cache.leases.table import SILENCE


def test_a_compile_goes_to_whoever_has_wanted_it_longest():
    leases = CompileLeases()
    assert [leases.trade(node, ["a"], [], 0) for node in ("one", "two", "three")] == [["a"], [], []]
    assert leases.trade("one", [], [], 1) == []
    assert [leases.trade(node, ["a"], [], 2) for node in ("three", "two")] == [[], ["a"]]


def test_once_it_has_ended_all_its_waiters_go_on_together():
    leases = CompileLeases()
    for node in ("one", "two", "three"):
        leases.trade(node, ["a"], [], 0)
    leases.trade("one", [], ["a"], 1)
    assert [leases.trade(node, ["a"], [], 2) for node in ("three", "two")] == [["a"], ["a"]]


def test_a_silent_holder_loses_its_leases_and_nothing_is_left_in_the_end():
    leases = CompileLeases()
    leases.trade("one", ["a", "b"], [], 0)
    assert leases.trade("two", ["a"], [], SILENCE - 1) == []
    assert leases.trade("two", ["a"], [], SILENCE + 1) == ["a"]
    leases.trade("two", [], ["a"], SILENCE + 2)
    assert not leases.compiles
