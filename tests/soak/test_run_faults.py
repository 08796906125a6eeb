import pytest

from tests.parts.faults import faulty_fleet


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with faulty_fleet(tmp_path_factory.mktemp("faults")) as fleet:
        yield fleet


@pytest.mark.parametrize("seed", range(100))
def test_a_run_ends_right_whatever_breaks(fleet, seed):
    fleet.play(seed, longest_outage=40)
