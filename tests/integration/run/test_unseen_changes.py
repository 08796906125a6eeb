from tests.parts.unseen_changes import play


def test_a_warm_build_gives_what_a_cold_one_does_whatever_changed(tmp_path):
    play(tmp_path, seed=0, count=3)
