import pytest

from farm.cache.wire.execution_log_pb2 import SpawnExec
from farm.why.compare import obstacles
from farm.why.costs import FILE, add_costs, exchange_prices
from tests.parts import history


def spawn(name, seconds=0, **fields):
    entry = SpawnExec(
        args=[name], listed_outputs=[name], target=f"//:{name}", walltime={"seconds": seconds}, **fields
    )
    assert entry.ByteSize() < 128
    return bytes([entry.ByteSize()]) + entry.SerializeToString()


def hit(name, seconds=0):
    return spawn(name, seconds, cache_hit=True)


def costs(journal, logs, run="run-1"):
    """`logs` is by `CELL/FILE`. Gives each cell's compile and saved seconds."""
    for name, data in logs.items():
        path = journal.cell_folder(run, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    cells = map(history.cell, dict.fromkeys(name.split("/")[0] for name in logs))
    return {
        c.id: (c.compile_seconds, c.saved_seconds)
        for c in add_costs(journal, history.run(*cells, id=run)).cells
    }


def test_a_helpers_work_is_a_cost_to_its_cell_and_a_saving_to_others(journal):
    logs = {
        "b/actions-1.binary": hit("x") + hit("y"),
        "a/actions-1.binary": spawn("x", 3) + hit("y"),
        "a/actions-helper-n2.binary": hit("x") + spawn("y", 5) + spawn("z", 7)[:-3],
    }
    assert costs(journal, logs) == {"a": (8, 0), "b": (0, 8)}


def test_a_hit_is_worth_what_an_earlier_run_measured_or_its_metadata_says(journal):
    costs(journal, {"a/actions-1.binary": spawn("x", 3)})
    assert costs(journal, {"a/actions-1.binary": hit("x") + hit("y", 10) + hit("z")}, "run-2") == {
        "a": (0, 13)
    }


def test_only_the_newest_times_are_kept(farm_home, monkeypatch):
    monkeypatch.setattr("farm.why.costs.MOST_KEPT", 2)
    assert exchange_prices(farm_home, {"a": 1, "b": 2, "c": 3}, "abc") == {"b": 2, "c": 3}


@pytest.mark.parametrize("suffix", [".binary", ".binary.gz", ".compact.zst"])
@pytest.mark.parametrize("data", [b"", b"\xff" * 99, b"\x05hello", b"\xff\xff\xff\x7fshort"])
def test_damaged_files_cost_nothing_and_raise_nothing(journal, suffix, data):
    (journal.home / FILE).write_text("not a database, by a long way")
    assert costs(journal, {f"a/actions-1{suffix}": data, "b/actions-1.binary": spawn("x", 1)}) == {
        "a": (0, 0),
        "b": (1, 0),
    }


def test_cells_without_logs_keep_their_costs_and_are_compared_by_key(journal):
    cells = [history.cell(id, key={"env CAPS": id}, executed=4, compile_seconds=9) for id in "ab"]
    run = history.run(*cells)
    assert add_costs(journal, run) == run
    (obstacle,) = obstacles(journal, run)["a"]
    assert (obstacle.actions, obstacle.seconds) == (4, 9)
    assert "CAPS" in obstacle.reason
