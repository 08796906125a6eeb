"""`matrix:` blocks as they are pasted from workflows of GitHub Actions."""

import pytest

from farm.errors import BadInput
from farm.matrix.tools import stand_in_variables

GPUS = """
matrix:
  gpu:
    - {runner: big, sm: 9.0a}
    - {runner: small, sm: 7.5}
  python: [3.11, 3.12]
  exclude:
    - {gpu: {runner: small}, python: 3.11}
flags: --define=sm=${{ matrix.gpu.sm }}
"""


def built(cell):
    return cell.bind(stand_in_variables(cell.needs))


def values(plan):
    return [dict(cell.values) for cell in plan.cells]


def versions(plan, tool):
    return [(want := getattr(cell.needs, tool)) and want.version for cell in plan.cells]


def refusal(plan, text):
    with pytest.raises(BadInput) as error:
        plan(text)
    return f"{error.value} {error.value.remedy}"


def test_a_mapping_is_one_value_and_exclude_may_name_some_of_its_keys(plan):
    found = plan(GPUS)
    assert [(built(cell).flags, cell.needs.python.version) for cell in found.cells] == [
        (("--define=sm=9.0a",), "3.11"),
        (("--define=sm=9.0a",), "3.12"),
        (("--define=sm=7.5",), "3.12"),
    ]
    assert found.warnings == ()


def test_a_key_of_a_mapping_works_in_only_in_conditions_and_in_scripts(plan):
    more = "overrides: {if: {gpu: {runner: small}}, steps: 'echo ${{ matrix.gpu.sm }}'}"
    (cell,) = plan(GPUS + more, only=["gpu.runner=small"]).cells
    assert built(cell).steps[0].env == {"FARM_MATRIX_GPU_SM": "7.5"}


def test_include_matches_part_of_a_mapping_and_replaces_an_added_one_whole(plan):
    found = plan("""
        matrix:
          gpu: [{name: a, sm: 1}, {name: b}]
          include:
            - {cc: {id: gcc, flag: x}}
            - {gpu: {sm: 1}, cc: {id: clang}}
            - {gpu: {name: c}}
    """)
    assert values(found) == [
        {"gpu.name": "a", "gpu.sm": "1", "cc.id": "clang"},
        {"gpu.name": "b", "cc.id": "gcc", "cc.flag": "x"},
        {"gpu.name": "c"},
    ]
    assert [cell.id for cell in found.cells] == ["a", "b", "c"]


def test_a_list_is_one_value(plan):
    found = plan("""
        matrix:
          runner: [[linux, gpu], [linux, cpu]]
          compute_cap: [[8.0, 9.0]]
          exclude: {runner: [linux, cpu]}
        requires: {labels: "${{ matrix.runner }}"}
    """)
    assert [(cell.labels, cell.values["compute_cap"]) for cell in found.cells] == [
        ({"linux", "gpu"}, "8.0,9.0")
    ]


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("", "7.5,8.0,9.0"),
        ("| archs", "compute_75:sm_75;compute_80:sm_80,compute_80;compute_90:sm_90"),
        ("| sm_ptx", "sm_75,compute_80,sm_90"),
        ("| spaces", "7.5 8.0+PTX 9.0"),
        ("| nodot | semicolons", "75;80;90"),
    ],
)
def test_ptx_reaches_each_form_that_can_say_it(plan, form, text):
    found = plan("matrix: {compute_cap: 7.5 8.0+ptx 9.0}\nenv:\n  A: ${{ matrix.compute_cap " + form + " }}")
    (cell,) = found.cells
    assert built(cell).env == {"A": text}
    assert cell.values == {"compute_cap": "7.5,8.0,9.0", "compute_cap.ptx": "8.0"}
    assert ["leaves out +PTX" in warning for warning in found.warnings] == ([] if form else [True])


def test_a_cap_with_ptx_is_a_cell_of_its_own_and_is_still_checked(plan):
    assert [cell.id for cell in plan("matrix: {compute_cap: [9.0, 9.0+PTX]}").cells] == ["sm90", "sm90ptx"]
    assert "cannot build compute cap 9.0" in refusal(plan, "matrix: {compute_cap: 9.0+PTX, cuda: 11.2}")


def test_a_wheels_tag_stands_for_its_version_and_stays_as_typed(plan):
    found = plan("matrix: {cuda: [cu126, cu92, cuda12.4.1, cpu], python: cp313t}")
    assert versions(found, "cuda") == ["12.6", "9.2", "12.4.1", None]
    assert versions(found, "python") == ["3.13t"] * 4
    assert (found.cells[0].id, found.cells[0].values["cuda"]) == ("cu126-cp313t", "cu126")
    assert versions(plan("matrix: {t: [cu118, cpu]}\ntoolchain:\n  cuda: ${{ matrix.t }}"), "cuda") == [
        "11.8",
        None,
    ]


def test_every_impossible_version_is_named_with_what_was_meant(plan):
    said = refusal(plan, "matrix:\n  cuda: ['126']\n  python: [3.13-nogil, 3.14-dev]")
    assert all(words in said for words in ("matrix.yaml:2", "`12.6`", "line 3", "`3.13t`", "`3.14`"))
    assert "`11.8`" in refusal(plan, "toolchain: {cuda: 118}")


@pytest.mark.parametrize(
    ("axis", "tool", "expected"),
    [
        ("python-version: ['3.10', '3.11']", "python", ["3.10", "3.11"]),
        ("cuda-version: [12.2, 12.3]", "cuda", ["12.2", "12.3"]),
        ("CUDA_VERSION: [12.2, cpu]", "cuda", ["12.2", None]),
        ("cuda: [{version: 12.2}, {version: 12.3}]", "cuda", ["12.2", "12.3"]),
        ("config: [{python: 3.9}, {python: 3.11}]", "python", ["3.9", "3.11"]),
    ],
)
def test_an_axis_named_after_a_tool_chooses_its_version(plan, axis, tool, expected):
    found = plan(f"recipe: {{name: tensorflow, version: 2.17}}\nmatrix: {{{axis}}}")
    assert versions(found, tool) == expected
    assert not [warning for warning in found.warnings if "nothing uses" in warning]


def test_such_an_axis_installs_nothing_if_the_file_passes_it_on_itself(plan):
    found = plan("matrix: {cuda_version: [12.2, 12.3]}\nflags: --repo_env=V=${{ matrix.cuda_version }}")
    assert (versions(found, "cuda"), found.warnings) == ([None, None], ())


def test_such_an_axis_that_is_overruled_is_told_to_be_renamed(plan):
    found = plan("matrix: {python-version: 3.10}\ntoolchain: {python: 3.12}")
    assert versions(found, "python") == ["3.12"]
    assert "rename the axis to `python`" in found.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("matrix: ${{ fromJSON(needs.setup.outputs.matrix) }}", "no expressions"),
        ("matrix:\n  include: ${{ fromJSON(inputs.cells) }}", "no expressions"),
        ("matrix:\n  ref:\n    - ${{ github.sha }}", "no expressions"),
        ("strategy: {matrix: {a: 1}}", "Copy only"),
        ("matrix: {gpu: {sm: [1, 2]}}", "not a list of values"),
        ("matrix: {gpu: [{sm: 1}], exclude: {gpu: {sn: 1}}}", "Did you mean `gpu.sm`?"),
        ("matrix: {gpu: [{sm: 1}]}\nflags: --a=${{ matrix.gpu }}", "Did you mean `matrix.gpu.sm`?"),
    ],
)
def test_what_farm_cannot_follow_is_refused_with_a_remedy(plan, text, message):
    assert message in refusal(plan, text)
