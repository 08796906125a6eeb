import pytest

from farm.config.tools import ToolSpec
from farm.errors import BadInput
from farm.matrix.recipe import read_recipe
from farm.matrix.releases import NIGHTLY, parse_releases, release_of
from farm.recipes import built_in
from tests.parts.cells import build


@pytest.mark.parametrize(
    ("ref", "release"),
    [
        ("v2.3.1", (2, 3, 1)),
        ("r2.16", (2, 16)),
        ("jax-v0.4.38", (0, 4, 38)),
        ("main", NIGHTLY),
        ("3fa9c1", None),
    ],
)
def test_a_ref_names_its_release(ref, release):
    assert release_of(ref) == release


def test_a_range_compares_numbers_and_includes_patch_releases():
    releases = parse_releases("2.2 to 2.16")
    assert [v in releases for v in [(2, 1, 9), (2, 2), (2, 10), (2, 16, 2), (2, 17)]] == [0, 1, 1, 1, 0]
    assert NIGHTLY in parse_releases("2.17 and later")


@pytest.mark.parametrize("name", ["tensorflow", "tensorflow-addons", "jax"])
def test_every_tested_release_has_a_way_to_a_wheel_with_and_without_cuda(plan, name):
    rows = read_recipe(built_in()[name]).tested
    releases = [".".join(map(str, row.versions.first)) for row in rows] + ["nightly"]
    found = plan(f"""
        recipe: {{name: {name}, version: "${{{{ matrix.v }}}}"}}
        matrix: {{v: {releases}, compute_cap: 7.5, cuda: ["", none]}}
    """)
    assert found.warnings == ()
    for each in found.cells:
        assert build(each).artifacts
        assert build(each).steps or build(each).targets != ("//...",)
        assert bool(each.needs.cuda) == bool(each.needs.cudnn) == (each.values["cuda"] != "none")


@pytest.mark.parametrize(("recipe", "ref"), [("tensorflow", "v2.17.0"), ("jax", "jax-v0.6.0")])
def test_cells_that_differ_in_caps_and_python_differ_only_in_narrowed_variables(cell, recipe, ref):
    def environment(each):
        found = build(each)
        envs = [found.env, *(step.env for step in found.configure + found.steps)]
        return {pair for env in envs for pair in env.items()}

    first = cell(recipe, ref, axes="compute_cap: 8.0, python: 3.11")
    second = cell(recipe, ref, axes="compute_cap: 9.0, python: 3.12")
    differing = {name for name, _ in environment(first) ^ environment(second)}
    assert differing
    assert differing <= first.affects.keys()


def test_the_matrix_wins_over_its_recipe(cell):
    more = "env: {TF_ENABLE_XLA: 0}\npackages: numpy==1.17\ntoolchain: {cuda: {from: conda}, cudnn: system}"
    mine = cell("tensorflow", "v2.3.1", more + "\ntargets: //a")
    assert (build(mine).env["TF_ENABLE_XLA"], build(mine).targets) == ("0", ("//a",))
    assert [package for package in mine.needs.packages if "numpy" in package] == ["numpy==1.17"]
    assert (mine.needs.cuda.version, mine.needs.cuda.source) == ("10.1", "conda")
    assert mine.needs.cudnn == ToolSpec(source="system")


def test_leaving_the_tested_versions_is_a_warning(plan):
    found = plan("recipe: {name: tensorflow, version: 2.4}\nmatrix: {compute_cap: 7.5, cuda: [11.0.3, 11.2]}")
    assert found.warnings == ("tensorflow 2.4 is tested with cuda 11.0, not 11.2",)


def test_a_folders_release_is_read_from_it_or_else_assumed_aloud(plan, write):
    text = "recipe: tensorflow-addons\nsource: addons\ntoolchain: {cuda: none}"
    assert "the newest is assumed" in plan(text).warnings[0]
    write("addons/tensorflow_addons/version.py", '_MAJOR_VERSION = "0"\n_MINOR_VERSION = "12"\n')
    assert "tensorflow==2.4.4" in plan(text).cells[0].needs.packages


def test_a_recipe_of_ones_own_is_a_file_whose_paths_are_relative_to_it(plan, write):
    patch = write("recipes/fix.patch", "")
    write(
        "recipes/mine.yaml", "patches: fix.patch\noverrides: {with: size, flags: '--size=${{ matrix.size }}'}"
    )
    (mine,) = plan("recipe: recipes/mine.yaml\nmatrix: {size: 2}").cells
    assert (mine.edits[0].file, mine.bind({}).flags) == (patch, ("--size=2",))


def test_a_release_or_a_cap_that_the_recipe_cannot_build_is_refused(cell):
    with pytest.raises(BadInput, match=r"builds 2\.2 and later, not v1\.15"):
        cell("tensorflow", "v1.15")
    with pytest.raises(BadInput, match=r"CUDA 10\.1 cannot build compute cap 8\.0"):
        cell("tensorflow", "v2.3.1", axes="compute_cap: 8.0")


def test_a_matrix_adds_to_its_recipes_packages_for_verifying(cell):
    verify = cell("tensorflow", "v2.3.1", "verify: {caps: false, packages: pytest}").verify
    assert (verify.caps, verify.packages) == (False, ("protobuf<3.21", "pytest"))
    assert cell("tensorflow", "v2.3.1", "verify: false").verify.packages == ("protobuf<3.21",)
