import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from farm.errors import BadInput


def variants(plan, axes, variant="true"):
    return [it.wheels.variant for it in plan(f"matrix: {axes}\nwheels:\n  variant: {variant}").cells]


def test_a_variant_has_every_axis_but_the_python(plan):
    axes = "{cuda: [12.6, none], compute_cap: ['8.0,9.0'], mode: [dbg], python-version: [3.11, 3.12]}"
    assert variants(plan, axes) == ["cu126.sm8090.dbg"] * 2 + ["cpu.sm8090.dbg"] * 2
    assert variants(plan, "{gpu: [{name: hopper, sm: 9.0}], include: [{note: x}]}") == ["hopper"]
    assert variants(plan, "{include: [{mode: opt, python: 3.12}, {xla: true}]}") == ["opt", "xlatrue"]


def test_a_template_is_written_as_pip_would(plan):
    assert variants(plan, "{mode: [opt-symbols]}", "+Team_007.${{ matrix.mode }}") == ["team.7.opt.symbols"]
    assert variants(plan, "{mode: [opt]}", "false") == [""]


@settings(max_examples=30)
@given(
    st.lists(
        st.text("aA01.-_é", min_size=1, max_size=3) | st.just("x" * 99), min_size=1, max_size=6, unique=True
    )
)
def test_different_cells_get_different_valid_versions(plan, values):
    found = variants(plan, json.dumps({"flavor": values}, ensure_ascii=False))
    assert len({Version("+".join(filter(None, ["1", it]))) for it in found}) == len(values)


@pytest.mark.parametrize("typed", ["2_28", "2.28", "manylinux_2_28", "manylinux_2_28_x86_64"])
def test_manylinux_is_read_as_people_write_it_and_reaches_the_toolchain(plan, typed):
    (cell,) = plan(f"wheels: {{manylinux: {typed}}}\noverrides: [{{wheels: {{variant: x}}}}]").cells
    assert (cell.wheels.manylinux, cell.needs.glibc, cell.wheels.variant) == ("2.28", "2.28", "x")


@pytest.mark.parametrize("key", ["manylinux: 2_29", "manylinux: true", "variant: '+'"])
def test_a_bad_value_is_refused_with_its_line(plan, key):
    with pytest.raises(BadInput, match=r"matrix\.yaml:2"):
        plan(f"wheels:\n  {key}")
