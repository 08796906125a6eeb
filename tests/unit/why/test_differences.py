import itertools

import pytest

from farm.why.build import LoggedBuild
from farm.why.differences import find_obstacles, key_reason
from farm.why.execution_log import Action, ActionCommand, File, Inputs
from tests.parts import history

BIN = "bazel-out/k8-opt/bin/"
_keys = itertools.count()


def action(name, *args, made="same", inputs=(), env=None, seconds=1, **fields):
    """With a key of its own, unless one is given."""
    nested = inputs if isinstance(inputs, Inputs) else Inputs(tuple(inputs))
    command = ActionCommand(args=args, env=env or {}, inputs=nested)
    fields = {"identity": str(next(_keys)), "outputs": (File(BIN + name, made + name),)} | fields
    return Action(target="//:t", mnemonic="Cc", seconds=seconds, command=command, **fields)


def obstacles(ours, theirs, keys=({}, {})):
    cells = (
        history.cell("a", values={"flavor": "lean"}, key=keys[0]),
        history.cell("b", values={"flavor": "full"}, key=keys[1]),
    )
    return find_obstacles(LoggedBuild(cells[0], ours), LoggedBuild(cells[1], theirs))


def test_reasons_are_ranked_by_time_and_not_by_count():
    def side(n):
        return [action("a", f"-O{n}"), action("b", f"-O{n}"), action("c", env={"X": str(n)}, seconds=60)]

    assert [(found.actions, found.seconds) for found in obstacles(side(1), side(2))] == [(1, 60), (2, 2)]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("--action_env PYTHON_BIN_PATH", "PYTHON_BIN_PATH is in --action_env"),
        ("--repo_env CAPS", "`affects`"),
        ("configure", "`affects`"),
        ("toolchain gcc", "toolchain differs (gcc)"),
    ],
)
def test_a_difference_in_farms_key_blocks_every_action_and_is_named_once(name, words):
    variable = name.partition(" ")[2]
    ours, theirs = (
        [action("a", env={variable: value} if " " in name else {}), action("b")] for value in "12"
    )
    (found,) = obstacles(ours, theirs, ({name: "1"}, {name: "2"}))
    assert words in found.reason
    assert found.actions == 2


def test_a_narrowed_value_is_blamed_only_for_the_actions_that_it_reached():
    def side(n):
        return [action("a", f"-DFARM_KEY_{n}"), action("b"), action("shared", identity="k", cached=n == 1)]

    (found,) = obstacles(side(1), side(2), ({"narrowed CAPS": "1"}, {"narrowed CAPS": "2"}))
    assert (found.reason.split()[0], found.actions) == ("CAPS", 2)


@pytest.mark.parametrize(
    ("ours", "theirs", "reason"),
    [
        ("-DFLAVOR=lean", "-DFLAVOR=full", "flags differ: -DFLAVOR=lean against -DFLAVOR=full"),
        ("-std=c++17", "-std=c++14", "flags differ: -std=c++17 against -std=c++14"),
        ("cc -isystem /py310", "cc -isystem /py312", "a flag's value differs: -isystem=..."),
        ("cc -gencode code=sm_80", "cc", "flags differ: -gencode=code=sm_80 against none"),
        ("-g", "", "flags differ: -g against none"),
        ("-DHOST=hunter2", "-DHOST=hunter3", "a flag's value differs: -DHOST=..."),
        ("--token=1234", "--token=4321", "a flag's value differs: --token=..."),
        ("hunter2", "aHVudGVy==", "the command differs"),
    ],
)
def test_arguments_are_shown_unless_they_could_be_secret(ours, theirs, reason):
    assert [found.reason for found in obstacles([action("a", ours)], [action("a", theirs)])] == [reason]


def test_a_header_is_named_as_its_source_through_bazels_links_and_any_depth_of_sets():
    def side(hash):
        inputs = Inputs((File("lib/a.h", hash), File(BIN + "_virtual_includes/a.h", hash)))
        for _ in range(3000):
            inputs = Inputs(sets=(inputs, inputs))
        return [action("a.o", inputs=inputs)]

    assert [found.reason for found in obstacles(side("1"), side("2"))] == ["the source lib/a.h differs"]


def test_an_action_that_gives_another_result_for_the_same_key_is_called_out():
    def side(made, cached):
        stamp = action("stamp", made=made, identity="k", cached=cached)
        return [stamp, action("link", inputs=stamp.outputs)]

    (found,) = obstacles(side("1", True), side("2", False))
    assert found.reason.startswith("stamp differs")
    assert "not reproducible" in found.reason


def test_equal_actions_that_both_cells_ran_are_reported():
    (found,) = obstacles([action("a", identity="k")], [action("a", identity="k")])
    assert "both ran it" in found.reason


def test_what_the_other_cell_had_in_a_warm_output_base_is_no_obstacle():
    compiled = action("a.o")
    link = {"inputs": compiled.outputs, "identity": "k"}
    assert obstacles([compiled, action("so", cached=True, **link)], [action("so", **link)]) == []


def test_a_link_of_other_objects_follows_from_them():
    def side(name):
        own = action(name)
        return [own, action("so", "ld", own.output, inputs=own.outputs)]

    (found,) = obstacles(side("lean.o"), side("full.o"))
    assert (found.actions, found.examples) == (2, ("Cc //:t lean.o",))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("content of /usr/include FARM_NODE_FILES", "the content of /usr/include differs, and it is"),
        ("content of /my sdk SDK", "the content of /my sdk differs, and SDK puts it"),
        ("cpu FARM_NODE_FILES", "the CPU differs"),
    ],
)
def test_a_file_that_split_the_key_is_named(name, reason):
    assert key_reason(name).startswith(reason)
