import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.history.records import Attempt, NodeRecord, Status
from farm.report.changes import compare
from farm.report.layout import MAX_COLUMNS, MAX_TICKS, grids, lanes, spans, ticks
from tests.parts.history import START, cell, matrix_run, run


def test_the_last_axes_become_columns_in_the_order_of_the_matrix_file():
    axes = {"cuda": ["12.6"], "cap": ["9.0", "7.5"], "mode": ["opt", "dbg"], "python": ["3.9", "3.10"]}
    (grid,) = grids(matrix_run(axes).cells)
    assert grid.fixed == {"cuda": "12.6"}
    assert grid.rows == [("9.0",), ("7.5",)]
    assert grid.columns == [("opt", "3.9"), ("opt", "3.10"), ("dbg", "3.9"), ("dbg", "3.10")]
    assert spans(grid.columns, 0) == {0: 2, 2: 2}


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.dictionaries(st.sampled_from("wxyz"), st.sampled_from("123")))
    )
)
def test_every_cell_has_exactly_one_place_however_ragged_the_matrix(matrix):
    cells = [cell(str(n), matrix=name, values=values) for n, (name, values) in enumerate(matrix)]
    placed = [
        each.id
        for grid in grids(cells)
        for row in grid.rows
        for column in grid.columns
        for each in grid.slots.get((row, column), ())
    ]
    assert sorted(placed) == sorted(each.id for each in cells)
    assert all(len(grid.columns) <= MAX_COLUMNS for grid in grids(cells))


def test_overlapping_attempts_get_tracks_and_an_idle_node_gets_a_lane():
    cells = cell("a"), cell("b", started=START + 5), cell("c", started=START + 15, seconds=5)
    busy, idle = lanes(run(*cells, nodes=(NodeRecord(name="node1"), NodeRecord(name="idle"))), START + 40)
    assert [(bar.start, bar.length, bar.track) for bar in busy.bars] == [
        (0, 0.25, 0),
        (0.125, 0.25, 1),
        (0.375, 0.125, 0),
    ]
    assert (busy.busy, idle.busy, idle.bars) == (0.5, 0, [])


def test_only_the_attempt_that_passed_shows_the_cells_steps():
    lost = Attempt(job="1", node="a", started=START, finished=START + 1, status=Status.FAILED)
    passed = Attempt(job="2", node="b", started=START + 1, finished=START + 5, status=Status.PASSED)
    helped = Attempt(
        job="3", node="c", started=START + 2, finished=START + 5, status=Status.PASSED, helper=True
    )
    found = lanes(run(cell(attempts=(lost, passed, helped))), START + 5)
    assert [bar.attempt for lane in found for bar in lane.bars if bar.has_steps] == [passed]


@pytest.mark.parametrize("seconds", [0, 0.3, 47, 3600, 6 * 3600, 40 * 86400])
def test_a_ruler_has_a_few_ticks_for_any_length(seconds):
    assert 1 <= len(ticks(seconds)) <= MAX_TICKS + 1
    assert all(0 <= share < 1 for share, _ in ticks(seconds))


def test_cells_are_compared_by_their_values_and_small_changes_are_noise():
    before = run(
        cell(
            "old-id",
            values={"mode": "opt"},
            steps={"queue": 0, "analysis": 5, "execution": 5},
            toolchain={"cuda": "12.4"},
        ),
        cell("steady", seconds=100),
        cell("broken"),
        cell("fixed", status=Status.FAILED),
        cell("gone"),
    )
    after = run(
        cell(
            "opt", seconds=20, steps={"queue": 99, "analysis": 14, "execution": 6}, toolchain={"cuda": "12.6"}
        ),
        cell("steady", seconds=105),
        cell("broken", status=Status.FAILED),
        cell("fixed"),
        cell("new"),
    )
    changes = compare(before, after)
    assert [(shift.after.id, shift.share, shift.step) for shift in changes.notable] == [
        ("opt", 1, "analysis")
    ]
    assert changes.inputs == [("cuda", "12.4", "12.6")]
    lists = changes.broken, changes.fixed, changes.added, changes.removed
    assert [[each.id for each in cells] for cells in lists] == [["broken"], ["fixed"], ["new"], ["gone"]]
