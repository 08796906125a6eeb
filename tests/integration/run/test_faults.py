from tests.parts.faults import faulty_fleet


def test_runs_end_right_whatever_breaks(tmp_path):
    with faulty_fleet(tmp_path) as fleet:
        fleet.play(101, longest_outage=5)
