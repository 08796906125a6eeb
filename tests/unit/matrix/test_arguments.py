import re

import pytest

from farm.errors import BadInput
from farm.matrix.arguments import parse_arguments
from farm.matrix.cell import GitSource, Revision


def given(*settings, name=None, ref=None):
    return {"arguments": parse_arguments(name, ref, settings)}


def test_an_input_has_its_default_unless_it_is_set(plan):
    text = """
        inputs: {channel: nightly, note: "", cuda: 12.6}
        toolchain: {cuda: "${{ inputs.cuda }}"}
        flags: ["--define=c=${{ inputs.channel }}", "${{ inputs.note }}"]
    """
    (usual,), (changed,) = plan(text).cells, plan(text, **given("channel=a --b=c", "cuda=12.4")).cells
    assert (usual.bind({}).flags, usual.needs.cuda.version) == (("--define=c=nightly",), "12.6")
    assert (changed.bind({}).flags, changed.needs.cuda.version) == (("--define=c=a --b=c",), "12.4")


def test_a_ref_replaces_only_the_top_matrixs_and_is_settled_on_a_commit(plan, write):
    write("base.yaml", "source: {git: 'https://example.com/base', ref: v1}")
    text = "needs: base.yaml\nsource: {git: 'https://example.com/top', ref: main}"
    base, top = plan(text, **given(ref="v2"), revisions=lambda *_: Revision(commit="abc")).cells
    assert base.source == GitSource(url="https://example.com/base", ref="v1")
    assert top.source == GitSource(url="https://example.com/top", ref="v2", commit="abc")


def test_a_commit_reaches_only_the_step_that_names_it(plan):
    text = "configure: ./configure\npackage: ./pack ${{ source.commit }}"
    (cell,) = plan(text, revisions=lambda *_: Revision(commit="abc")).cells
    build = cell.bind({})
    assert (build.env, build.configure[0].env, build.package[0].env) == (
        {},
        {},
        {"FARM_SOURCE_COMMIT": "abc"},
    )


def test_a_command_without_set_can_read_a_matrix_whose_input_must_be_given(plan):
    assert plan("inputs: {tag: }\nflags: --define=t=${{ inputs.tag }}").cells[0].inputs == {
        "tag": "<inputs.tag>"
    }


def test_git_is_not_asked_by_a_matrix_that_has_no_use_for_it(plan):
    assert plan("targets: //:a", revisions=lambda *_: pytest.fail("asked")).cells


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("inputs: {channel: a}", {"settings": ["chanel=b"]}, "no input `chanel`.*channel"),
        ("inputs: {channel: a}", {"settings": ["channel"]}, "NAME=VALUE"),
        ("inputs: {channel: a}", {"settings": ["channel=\udcff"]}, "UTF-8"),
        ("inputs:\n  tag:", {}, "matrix.yaml:2: the input `tag` has no value"),
        ("inputs: {a-b: 1, a_b: 2}", {}, "too alike"),
        ("flags: ${{ inputs.tag }}", {}, "unknown variable `inputs.tag`"),
        ("matrix: {a: ['${{ source.commit }}']}", {}, "no expressions"),
        ("name: a", {"ref": "--upload-pack=x"}, "not a git ref"),
        ("name: a", {"ref": ""}, "not a git ref"),
        ("name: a", {"ref": "v1"}, "not a git checkout"),
        ("name: a", {"name": "a\nb"}, "printable"),
    ],
)
def test_bad_arguments_are_explained(plan, text, options, message):
    with pytest.raises(BadInput) as caught:
        plan(text, arguments=parse_arguments(**{"name": None, "ref": None, "settings": [], **options}))
    assert re.search(message, f"{caught.value} {caught.value.remedy}")
