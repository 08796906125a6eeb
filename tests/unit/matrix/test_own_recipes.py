import pytest

from farm.errors import BadInput
from farm.matrix.cell import Revision
from farm.matrix.load import load_plan


def plan_with(folder, recipe, **options):
    (folder / "mine.yaml").write_text(recipe)
    (folder / "matrix.yaml").write_text("recipe: ./mine.yaml\n")
    return load_plan(folder / "matrix.yaml", **options)


@pytest.mark.parametrize("typed", ["Cuda", "cuda.", "\uff43\uff55\uff44\uff41"])
def test_a_misspelt_tool_is_refused_but_an_axis_that_the_matrix_lacks_is_not(tmp_path, typed):
    assert plan_with(tmp_path, "overrides: [{with: flavor, flags: -k}]").cells[0].bind({}).flags == ()
    with pytest.raises(BadInput, match=r"mine\.yaml:1") as refusal:
        plan_with(tmp_path, f"overrides: [{{with: {typed}, flags: -k}}]")
    assert refusal.value.remedy == "Did you mean `cuda`?"


def test_an_empty_recipe_is_refused(tmp_path):
    with pytest.raises(BadInput, match="the recipe is empty"):
        plan_with(tmp_path, "")


@pytest.mark.parametrize(
    "recipe",
    [
        "publish: s3://bucket/${{ source.commit }}",
        "wheels: {variant: '${{ source.describe }}'}",
        "overrides: [{replace: {file: VERSION, old: dev, new: '${{ source.commit }}'}}]",
    ],
)
def test_any_key_of_a_recipe_may_name_the_sources_revision(tmp_path, recipe):
    def find(cell, source, describe):
        return Revision(commit="c0ffee", describe="c0ffee" if describe else None)

    (cell,) = plan_with(tmp_path, recipe, revisions=find).cells
    assert "c0ffee" in repr((cell.publish, cell.wheels, cell.edits))


@pytest.mark.parametrize(
    "recipe",
    [
        "toolchain: {python: 3.11}\npackages: numpy==${{ matrix.n }}.*",
        "toolchain: {gcc: '1${{ matrix.n }}'}",
        "replace: {file: VERSION, old: dev, new: '${{ matrix.n }}'}",
    ],
)
def test_an_axis_counts_as_used_in_any_key_of_a_recipe(tmp_path, recipe):
    (tmp_path / "mine.yaml").write_text(recipe)
    (tmp_path / "matrix.yaml").write_text("recipe: ./mine.yaml\nmatrix: {n: [1, 2], idle: [a, b]}")
    (warning,) = load_plan(tmp_path / "matrix.yaml").warnings
    assert "nothing uses axis `idle`" in warning
