import pytest

from farm.config.tools import ToolSpec
from farm.errors import BadInput


@pytest.fixture(autouse=True)
def base(write):
    write("base.yaml", "matrix: {python: [3.10, 3.11, 3.12], mode: [opt, dbg]}")


def order(plan):
    return [(cell.id, cell.after) for cell in plan.cells]


def test_each_cell_follows_the_one_that_it_matches_and_others_are_left_out(plan):
    assert order(plan("needs: base.yaml\nmatrix: {python: 3.10, mode: Debug, x: [a, b]}")) == [
        ("base-py3.10-dbg", ()),
        ("py3.10-dbg-a", ("base-py3.10-dbg",)),
        ("py3.10-dbg-b", ("base-py3.10-dbg",)),
    ]


def test_only_keeps_what_the_chosen_cells_need(plan):
    text = "needs: {file: base.yaml, only: {mode: opt}}\nmatrix: {python: [3.10, 3.12]}"
    assert [cell.id for cell in plan(text, only=["python=3.12"]).cells] == ["base-py3.12-opt", "py3.12"]


def test_a_cell_without_a_python_takes_that_of_its_wheel(plan):
    cells = plan("needs: {file: base.yaml, only: {mode: opt, python: 3.11}}").cells
    assert cells[1].needs.python == ToolSpec(version="3.11")


def test_a_matrix_needed_twice_is_built_once_and_equal_names_stay_apart(plan, write):
    write("root.yaml", "{}")
    for side in ("left", "right"):
        write(f"{side}.yaml", "name: side\nneeds: root.yaml")
    cells = plan("needs: [left.yaml, right.yaml]").cells
    assert len({cell.id for cell in cells}) == len(cells) == 4
    assert cells[-1].after == (cells[1].id, cells[2].id)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("needs: base.yaml\nmatrix: {python: 3.9, mode: opt}", "has no cell for py3.9-opt"),
        ("needs: base.yaml\nmatrix: {python: 3.10}", "2 cells of base.yaml match py3.10"),
        ("needs: {file: base.yaml, only: {mod: opt}}", "not an axis of base.yaml"),
        ("needs: matrix.yaml", "needs this file in turn"),
    ],
)
def test_a_cell_must_have_exactly_one_match(plan, text, cause):
    with pytest.raises(BadInput, match=cause):
        plan(text)
