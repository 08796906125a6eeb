from hypothesis import given
from hypothesis import strategies as st

from farm.nodes.merging import HOLD, MOST_HELD, LineMerger


def started(*nodes):
    merger = LineMerger(nodes)
    for node in nodes:
        merger.add(node, [], 0)
    return merger


def test_a_line_is_printed_once_as_soon_as_every_node_has_given_it():
    merger = started("a", "b", "c")
    merger.add("a", [b"same", b"next"], 0)
    merger.add("b", [b"odd"], 0)
    assert list(merger.take(0)) == []
    merger.add("c", [b"same"], 0)
    assert list(merger.take(0)) == [(("a", "c"), b"same"), (("b",), b"odd")]


def test_a_silent_node_holds_the_others_back_only_briefly():
    merger = started("a", "b")
    merger.add("a", [b"line"], 5)
    assert list(merger.take(5 + HOLD / 2)) == []
    assert list(merger.take(5 + HOLD)) == [(("a",), b"line")]


def test_lines_wait_while_nodes_are_still_connecting():
    merger = LineMerger(["a", "b", "c"])
    merger.add("a", [b"line"], 0)
    merger.add("b", [b"line"], HOLD * 0.9)
    assert list(merger.take(HOLD * 1.5)) == []


def test_a_flood_is_not_held():
    merger = started("a", "b")
    merger.add("a", [b"y"] * (MOST_HELD + 5), 0)
    assert len(list(merger.take(0))) == 5


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([b"x", b"y"]), st.floats(0, 3))))
def test_each_node_keeps_all_its_lines_in_order(arrivals):
    merger, printed, now = LineMerger("abc"), [], 0
    for node, line, pause in arrivals:
        now += pause
        merger.add(node, [line], now)
        printed += merger.take(now)
    for node in "abc":
        merger.finish(node)
    printed += merger.take(now)
    for node in "abc":
        given_lines = [line for source, line, _ in arrivals if source == node]
        assert [line for nodes, line in printed if node in nodes] == given_lines
