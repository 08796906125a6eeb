import pytest

from tests.parts.unseen_changes import warm_node


@pytest.mark.parametrize("seed", range(1, 9))
def test_a_warm_build_gives_what_a_cold_one_does_whatever_changed(tmp_path, seed):
    with warm_node(tmp_path) as rounds:
        rounds.play(seed, count=25)
