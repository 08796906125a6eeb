import pytest

from farm.config.fleet import Fleet, NodeSpec
from farm.errors import BadInput
from farm.nodes.selection import fold_names, select_nodes

FLEET = Fleet(
    nodes=(
        NodeSpec(name="node10", labels=frozenset({"gpu", "big"})),
        NodeSpec(name="node1", labels=frozenset({"gpu"})),
        NodeSpec(name="node2"),
        NodeSpec(name="arm-01", labels=frozenset({"arm"})),
    )
)


@pytest.mark.parametrize(
    ("pattern", "labels", "names"),
    [
        (None, [], "node10 node1 node2 arm-01"),
        ("all", ["gpu"], "node10 node1"),
        (None, ["gpu", "big"], "node10"),
        ("node[1-2]", [], "node1 node2"),
        (" node[1,10], arm-[01] ", [], "node10 node1 arm-01"),
        ("node*!node[1-2]", [], "node10"),
        ("node?&*2", [], "node2"),
        ("node1,node1", [], "node1"),
    ],
)
def test_nodes_are_picked_by_set_and_label_in_the_fleets_order(pattern, labels, names):
    assert [node.name for node in select_nodes(FLEET, pattern, labels)] == names.split()


@pytest.mark.parametrize(
    ("pattern", "labels", "message"),
    [
        ("ndoe2", [], "Did you mean 'node2'?"),
        ("node[1-3]", [], "no node 'node3'"),
        ("zzz", [], "Its nodes are arm-01,node[1-2,10]."),
        (None, ["gpus"], "Did you mean 'gpu'?"),
        ("node2", ["gpu"], "no node fits"),
        ("node[1-", [], "is not a set of nodes"),
        ("node[2-1]", [], "is not a set of nodes"),
        ("", [], "is not a set of nodes"),
        ("node[1-99999999999]", [], "more than 100,000"),
        ("a[1-999]b[1-999]", [], "more than 100,000"),
        (f"node[1-{'9' * 5000}]", [], "more than 100,000"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_wrong_selection_says_what_is_wrong(pattern, labels, message):
    with pytest.raises(BadInput) as caught:
        select_nodes(FLEET, pattern, labels)
    assert message in f"{caught.value} {caught.value.remedy}"


def test_names_fold_into_a_set():
    assert fold_names(["node2", "node1", "here", "node3"]) == "here,node[1-3]"
