import random

import pytest

from tests.parts.unseen_changes import warm_node


@pytest.fixture(scope="module")
def rounds(tmp_path_factory):
    with warm_node(tmp_path_factory.mktemp("unseen")) as rounds:
        yield rounds


def test_an_edit_to_the_wrapper_that_configure_writes_gives_a_new_binary(rounds):
    rounds.check("wrapper", random.Random(0))


def test_an_edit_to_a_header_outside_the_workspace_gives_a_new_binary(rounds):
    rounds.check("by_variable", random.Random(0))


def test_an_edit_to_a_steps_targets_costs_no_hit(rounds):
    rounds.check("targets", random.Random(0))


def test_a_warm_build_gives_what_a_cold_one_does_whatever_changed(rounds):
    rounds.play(seed=0, count=3)
