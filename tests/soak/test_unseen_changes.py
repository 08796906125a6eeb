import pytest

from tests.parts.unseen_changes import play


@pytest.mark.parametrize("seed", range(1, 9))
def test_a_warm_build_gives_what_a_cold_one_does_whatever_changed(tmp_path, seed):
    play(tmp_path, seed, count=25)
