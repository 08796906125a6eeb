import pytest

from farm.agent.protocol.toolchains import Tool
from farm.config.tools import ToolSpec
from farm.errors import BadInput, FleetError
from farm.matrix.describe import cell_steps
from farm.matrix.load import load_plan
from farm.toolchains import choices


def cell_of(tmp_path, text):
    (tmp_path / "matrix.yaml").write_text(f"source: .\ntargets: [//:a]\nmatrix: {{mode: [opt]}}\n{text}")
    return load_plan(tmp_path / "matrix.yaml").cells[0]


def test_a_compiler_too_new_for_nvcc_or_too_old_for_the_project_is_passed_over():
    found = [Tool(version=version) for version in ("14.2.0", "13.3.0", "11.4.0")]
    assert choices.accepted_by("gcc", None, found) == found
    assert choices.new_enough(ToolSpec(at_least="12"), choices.accepted_by("gcc", "12.6", found)) == [
        found[1]
    ]


@pytest.mark.parametrize(
    ("tool", "want", "cuda", "expected"),
    [
        ("gcc", ToolSpec(at_least="12"), "12.6", "13"),
        ("gcc", ToolSpec(at_least="14"), None, "14"),
        ("clang", ToolSpec(), "12.2", "15"),
        ("clang", ToolSpec(), "12.9", "19"),
        ("clang", ToolSpec(version="18"), "12.3", "18"),
    ],
)
def test_the_newest_that_nvcc_accepts_is_installed_unless_one_is_named(tool, want, cuda, expected):
    choices.check_bounds(tool, want, cuda)
    assert choices.version_to_install(tool, want, cuda) == expected


def test_a_bound_that_nothing_meets_is_refused_with_both_sides():
    with pytest.raises(BadInput, match=r"at least gcc 12, but CUDA 11\.8 accepts none after 11"):
        choices.check_bounds("gcc", ToolSpec(at_least="12"), "11.8")
    with pytest.raises(BadInput, match="gcc 11 is too old"):
        choices.check_bounds("gcc", ToolSpec(version="11", at_least="12"), None)
    with pytest.raises(FleetError, match=r"no gcc 12 or newer on this node, only 11\.4"):
        choices.pick("gcc", ToolSpec(source="system", at_least="12"), [Tool(version="11.4.0")], "node1")


def test_programs_add_up_and_a_bound_outlives_a_later_source(tmp_path):
    cell = cell_of(
        tmp_path,
        "toolchain: {clang: 18, gcc: {at_least: 12}, programs: [rsync, patchelf]}\n"
        "overrides: [{if: {mode: opt}, "
        "toolchain: {gcc: {from: system}, programs: [patchelf=0.17, 'make >= 4']}}]",
    )
    assert [text for label, text in cell_steps(cell) if label == "install"][1:] == [
        "gcc 12 or newer from system",
        "clang 18",
        "rsync, patchelf 0.17.*, make >=4 from conda",
    ]


@pytest.mark.parametrize(
    ("toolchain", "said"),
    [
        ("programs: ['other::rsync']", "not a package of conda-forge"),
        ("programs: [../rsync]", "not a package of conda-forge"),
        ("programs: [gcc]", "a key of its own"),
        ("cuda: {at_least: 12}", "only gcc and clang"),
        ("gcc: {at_least: new}", "not a version of gcc"),
    ],
)
def test_a_bad_program_or_bound_is_refused(tmp_path, toolchain, said):
    with pytest.raises(BadInput, match=said):
        cell_of(tmp_path, f"toolchain: {{{toolchain}}}")
