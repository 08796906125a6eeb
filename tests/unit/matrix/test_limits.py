"""Large files are read, or refused, with work that grows no faster than they do."""

import json

import pytest

from farm.errors import BadInput
from farm.matrix import expand


def test_an_entry_of_include_does_not_visit_the_cells_that_later_ones_settle(plan, monkeypatch):
    visits = []
    members = expand._members
    monkeypatch.setattr(expand, "_members", lambda cells: (visits.append(it) or it for it in members(cells)))
    axes = {"a": list(range(20)), "b": list(range(10)), "include": [{"c": n} for n in range(500)]}

    cells = plan(json.dumps({"matrix": axes})).cells

    assert {cell.values["c"] for cell in cells} == {"499"}
    assert len(cells) == 200
    assert len(visits) <= 3 * 200


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ({"matrix": {"a": ["x" * 100_000]}, "flags": ["--a=${{ matrix.a }}"] * 1000}, "used 1,000 times"),
        ({"matrix": {"a": ["x" * 100_000]}, "flags": "--a=${{ matrix.a" + "|nodot" * 99 + "}}"}, "matrix.a"),
        ({"matrix": {"a": ["x" * 100_000], "b": [*range(60)], "c": [*range(60)]}}, "3,600 cells together"),
        ({"matrix": {"b": [*range(99)], "c": [*range(99)]}, "flags": ["-s"] * 999}, "999 settings times"),
    ],
)
def test_a_file_that_is_huge_once_it_is_filled_in_is_refused(plan, matrix, cause):
    with pytest.raises(BadInput, match=cause):
        plan(json.dumps(matrix))
