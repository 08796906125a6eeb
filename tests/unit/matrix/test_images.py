import pytest

from farm.errors import BadInput

PINNED = "tensorflow/build@sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("ubuntu:22.04", "ubuntu:22.04"),
        ("docker://Registry.example.com:5000/team/builder:V1", "Registry.example.com:5000/team/builder:V1"),
        (PINNED, PINNED),
        ("./builder", "{}/builder"),
        ("images/builder.tar", "{}/images/builder.tar"),
        ("none", None),
        ('""', None),
    ],
)
def test_an_image_is_a_name_or_a_path_beside_the_matrix(plan, folder, typed, meant):
    (cell,) = plan(f"matrix: {{base: [{typed}]}}\nimage: ${{{{ matrix.base }}}}").cells
    assert (cell.needs.image and cell.needs.image.reference) == (meant and meant.format(folder))


@pytest.mark.parametrize("typed", ["--help", "Ubuntu", "a b", "ci:hunter22@example.com/a", "a@sha256:12"])
def test_what_is_no_name_is_refused_without_showing_a_login(plan, typed):
    with pytest.raises(BadInput, match=r"matrix\.yaml:1: ") as refusal:
        plan(f"image: '{typed}'")
    assert "hunter22" not in str(refusal.value)


def test_an_axis_that_is_called_image_chooses_none_by_itself(plan):
    assert plan("matrix: {image: [ubuntu]}").cells[0].needs.image is None
