import pytest
from click.testing import CliRunner

from farm.cli.init import command
from farm.config.fleet_file import load_fleet
from farm.errors import BadInput
from farm.matrix.load import load_plan
from tests.parts.cells import build


def init(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return CliRunner().invoke(command, [str(folder)], catch_exceptions=False).output


@pytest.mark.parametrize(
    ("files", "cells", "cuda", "recipe"),
    [
        ({"WORKSPACE": "# No rules_cuda here."}, 2, None, None),
        ({"WORKSPACE.bazel": "", "src/add.cu.cc": ""}, 2, "12.6", None),
        ({"MODULE.bazel": 'bazel_dep(name = "rules_cuda")'}, 2, "12.6", "rules_cuda"),
        (
            {"WORKSPACE": "", "tensorflow/tools/pip_package/setup.py": "_VERSION = '2.3.1'"},
            1,
            "10.1",
            "tensorflow",
        ),
        ({"WORKSPACE": "", "tensorflow/tf_version.bzl": 'TF_VERSION = "2.20.0"'}, 1, "12.5", "tensorflow"),
        ({"WORKSPACE": "", "jax/version.py": '_version = "0.6.0"'}, 1, "12.8", "jax"),
    ],
)
def test_the_starter_files_load_without_a_warning(tmp_path, files, cells, cuda, recipe):
    folder = tmp_path / "my project: #1"
    init(folder, files)
    plan = load_plan(folder / "matrix.yaml")
    needs = plan.cells[0].needs
    assert (len(plan.cells), needs.cuda and needs.cuda.version, plan.warnings) == (cells, cuda, ())
    assert (f"recipe: {recipe}\n" in (folder / "matrix.yaml").read_text()) == bool(recipe)
    assert [node.local for node in load_fleet(folder / "farm.yaml").nodes] == [True]


def test_in_a_subfolder_the_source_is_still_the_workspace(tmp_path):
    (tmp_path / "MODULE.bazel").touch()
    init(tmp_path / "ci", {"README": ""})
    assert load_plan(tmp_path / "ci/matrix.yaml").cells[0].source.resolve() == tmp_path.resolve()


def test_files_that_exist_are_kept(tmp_path):
    assert init(tmp_path, {"WORKSPACE": "", "matrix.yaml": "mine", "farm.yml": "mine"}).count("Kept") == 2
    assert (tmp_path / "matrix.yaml").read_text() == "mine"
    assert not (tmp_path / "farm.yaml").exists()


def test_outside_a_workspace_nothing_is_written(tmp_path):
    with pytest.raises(BadInput, match="not in a Bazel workspace"):
        init(tmp_path, {})
    assert not list(tmp_path.iterdir())


USES_TOP = 'local_path_override(module_name = "rules_demo", path = "..")'
RULE_SET = {"MODULE.bazel": 'module(name = "rules_demo")', "examples/MODULE.bazel": USES_TOP}


def first_cell(top, files, inside="."):
    init(top, {**files, "matrix.yaml": "", "farm.yaml": ""})
    (top / "matrix.yaml").unlink()
    init(top / inside, {})
    plan = load_plan(top / inside / "matrix.yaml")
    assert not plan.warnings
    return plan.cells[0]


@pytest.mark.parametrize(
    ("files", "inside", "source", "workspace"),
    [
        ({"src/my build: #1/WORKSPACE": ""}, ".", ".", "src/my build: #1"),
        ({"a/WORKSPACE": "", "b/WORKSPACE": "", "b/add.cu": ""}, ".", ".", "b"),
        (RULE_SET, ".", ".", "examples"),
        (RULE_SET | {"docs/MODULE.bazel": USES_TOP, ".bazelignore": "docs\nexamples"}, ".", ".", "examples"),
        (RULE_SET | {"MODULE.bazel": "", "defs.bzl": "", "examples/a.cc": ""}, ".", ".", "examples"),
        (RULE_SET | {"MODULE.bazel": "", "defs.bzl": "", "library.cc": ""}, ".", ".", "."),
        (RULE_SET | {"examples/MODULE.bazel": f"# {USES_TOP}"}, ".", ".", "."),
        (RULE_SET, "examples", ".", "examples"),
        (RULE_SET | {"examples/basic/BUILD": ""}, "examples/basic", ".", "examples"),
        ({"a/b/WORKSPACE": "local_repository(name='c', path='../../c/')", "c/x": ""}, "a/b", ".", "a/b"),
        ({"a/MODULE.bazel": "", "a/deps.MODULE.bazel": USES_TOP}, "a", ".", "a"),
        ({"a/WORKSPACE": "", "a/.bazelrc": "import %workspace%/../rc", "rc": ""}, "a", ".", "a"),
        ({"a/WORKSPACE": "", "a/.bazelrc": "try-import %workspace%/../absent"}, "a", "a", "."),
        ({"a/WORKSPACE": "new_local_repository(name='usr', path='/usr')"}, "a", "a", "."),
        ({"a/WORKSPACE": "not ( Starlark \0"}, "a", "a", "."),
    ],
)
def test_the_source_holds_the_workspace_and_all_that_it_refers_to(tmp_path, files, inside, source, workspace):
    cell = first_cell(tmp_path, files, inside)
    assert (cell.source.resolve(), cell.workspace) == ((tmp_path / source).resolve(), workspace)


def test_the_workspaces_that_were_passed_over_are_named(tmp_path):
    assert "set `workspace` to it: b\n" in init(tmp_path, {"a/WORKSPACE": "", "b/WORKSPACE": ""})


def test_an_inner_workspace_with_no_bazel_version_takes_the_outer_one(tmp_path):
    files = RULE_SET | {".bazelversion": "8.x\n"}
    assert first_cell(tmp_path / "a", files).needs.bazel.version == "8.x"
    assert not first_cell(tmp_path / "b", files | {"examples/.bazelversion": "9.0.0"}).needs.bazel.version


CUDA_USER = {
    "MODULE.bazel": 'bazel_dep(name = "rules_cuda")',
    "WORKSPACE.bzlmod": 'http_archive(name = "legacy")',
    "fft/BUILD": 'cc_binary(name = "main", deps = ["@cuda//:cufft_static"])  # Not @cuda//:npp.\n'
    'cuda_binary(name = "by_hand", tags = ["manual"])',
    "old/BUILD": 'cc_binary(name = "main", deps = ["@legacy//:it", "@cuda//:cublas"])',
}


@pytest.mark.parametrize(
    ("bazel", "targets", "parts", "artifacts"),
    [
        ("9.0.0", ("//...", "-//old:all"), {"cufft"}, ("bazel-bin/fft/main",)),
        ("7.7.1", ("//...",), {"cufft", "cublas"}, ("bazel-bin/fft/main", "bazel-bin/old/main")),
    ],
)
def test_a_user_of_rules_cuda_gets_its_libraries_and_programs(tmp_path, bazel, targets, parts, artifacts):
    cell = first_cell(tmp_path, CUDA_USER | {".bazelversion": bazel})
    assert (build(cell).targets, set(cell.needs.cuda.parts), build(cell).artifacts) == (
        targets,
        parts,
        artifacts,
    )


def test_rules_cuda_under_another_name_still_gets_the_caps(tmp_path):
    cell = first_cell(tmp_path, {"MODULE.bazel": 'bazel_dep(name = "rules_cuda", repo_name = "gpu")'})
    assert "--@gpu//cuda:archs=compute_75:sm_75" in build(cell).flags
