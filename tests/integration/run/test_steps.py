"""A build is more than one Bazel call."""

import subprocess

import pytest

from tests.parts.example import EXAMPLE
from tests.parts.loopback import free_port
from tests.parts.minio import minio
from tests.parts.workload import BAZELRC

BAZEL = {"bazel": {"version": "7.7.1", "from": "conda"}}

RULES = """\
def _join(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".txt")
    paths = [file.path for file in ctx.files.srcs]
    ctx.actions.run_shell(command = "cat ${@:2} > $1", arguments = [output.path] + paths, inputs = ctx.files.srcs, outputs = [output])
    return [DefaultInfo(files = depset([output]))]

join = rule(_join, attrs = {"srcs": attr.label_list(allow_files = True)})
"""  # noqa: E501

PATCH = """\
--- a/greeting
+++ b/greeting
@@ -1 +1 @@
-hello
+patched
"""


@pytest.fixture
def scripts(project):
    """A matrix whose steps never start Bazel, which keeps these tests quick."""
    project.local_fleet(1)
    project.write("source/greeting", "hello\n")
    return {"source": "source", "toolchain": BAZEL}


def test_configure_patch_dead_url_and_a_script_that_calls_bazel(project, scripts):
    project.write("source/.bazelrc", BAZELRC.replace(" --repository_disable_download", ""))
    project.write("source/rules.bzl", RULES)
    project.write(
        "source/BUILD",
        'load(":rules.bzl", "join")\njoin(name = "text", srcs = ["greeting", "answer", "@far//file"])',
    )
    project.write(
        "source/configure", 'printf "Use CUDA? [y/N] "; read reply || true; echo "${reply:-N}" > answer'
    )
    project.write("fix.patch", PATCH)
    archive = project.write("fetched by hand", "mirrored\n")
    digest = subprocess.check_output(["sha256sum", archive], text=True)[:64]
    project.write(
        "source/WORKSPACE",
        'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_file")\n'
        f'http_file(name = "far", urls = ["http://127.0.0.1:{free_port()}/gone"], sha256 = "{digest}")\n',
    )
    matrix = {
        **scripts,
        "matrix": {"kind": ["patched", "plain"]},
        "patches": [{"file": "fix.patch", "if": {"kind": "patched"}}],
        "flags": ["--experimental_repository_downloader_retries=0", "--http_connector_attempts=1"],
        "configure": "sh configure",
        "steps": "bazel build //:text",
        "package": "mkdir dist; cp bazel-bin/text.txt dist/",
        "artifacts": ["dist/*"],
    }

    failure = project.build(matrix, "--only", "kind=plain", status=1)["cells"][0]["failure"]
    assert "farm mirror add" in failure["fix"]

    project.farm("mirror", "add", archive)
    project.build(None, "--rerun-failed")
    assert project.artifacts() == {"plain": "hello\nN\nmirrored\n"}
    project.build()
    assert project.artifacts() == {"plain": "hello\nN\nmirrored\n", "patched": "patched\nN\nmirrored\n"}

    # In the cell's shell, the same build comes from the same cache.
    project.delete_outputs()
    shell = project.farm("shell", "node1", "--cell", "patched", "--", "bazel", "build", "//:text")
    assert "1 remote cache hit" in shell.stderr
    assert project.strays() == []


def test_a_patch_that_no_longer_applies_stops_the_run_before_it_starts(project, scripts):
    project.write("fix.patch", PATCH.replace("-hello", "-goodbye"))
    project.write("matrix.yaml", {**scripts, "patches": ["fix.patch"], "package": "true"})

    error = project.farm("build-matrix", "matrix.yaml", status=2).stderr

    assert "matrix.yaml:" in error
    assert "fix.patch does not apply" in error
    assert project.farm("runs").stdout == "No runs yet.\n"


def test_axis_values_stay_text_and_secrets_stay_out_of_the_results(project, scripts):
    value = "$(touch pwned) 'x' \"é\" `id`"
    secret = "hunter2-hunter2"
    project.build(
        {
            **scripts,
            "matrix": {"word": [value]},
            "env": {"PYPI_TOKEN": secret},
            "package": "printf %s ${{ matrix.word }} > said; env; test ! -e pwned",
            "artifacts": ["said"],
        }
    )

    assert list(project.artifacts().values()) == [value]
    assert "PYPI_TOKEN=***" in project.farm("logs").stdout
    kept = [path for top in (project.out, project.home, project.root("node1")) for path in top.rglob("*")]
    assert not [path for path in kept if path.is_file() and secret.encode() in path.read_bytes()]


def test_failures_timeouts_and_cells_that_may_fail(project, scripts):
    matrix = {
        **scripts,
        "matrix": {"does": ["exit 7", "sleep 600", "true", "touch made"]},
        "package": {"run": "eval ${{ matrix.does }}", "timeout": "3s"},
        "artifacts": ["made"],
    }

    cells = project.build(matrix, status=1)["cells"]

    assert [cell["status"] for cell in cells] == ["failed", "failed", "failed", "passed"]
    for cell, cause in zip(cells, ["status 7", "time ran out", "no artifact matches made"], strict=False):
        assert cause in cell["failure"]["cause"]
    assert project.strays() == []

    quick = {**matrix, "name": "quick", "matrix": {"does": ["exit 7", "touch made"]}}
    assert [it["status"] for it in project.build(quick, "--fail-fast", status=1)["cells"]] == [
        "failed",
        "cancelled",
    ]
    assert project.build({**quick, "allow_failure": [{"does": "exit 7"}]})["status"] == "passed"


def test_a_cell_that_runs_out_of_memory_is_retried_with_fewer_jobs(project, scripts):
    project.local_fleet(1, jobs=8)
    script = (
        """grep -q '"slots": 2' "$(dirname "$FARM_BAZEL")/../job.json" || """
        "{ echo 'gcc: fatal error: Killed signal terminated program cc1plus'; exit 1; }"
    )

    (cell,) = project.build({**scripts, "package": script})["cells"]

    assert cell["retries"] == 2


def test_a_dependent_cell_gets_its_wheel_and_is_skipped_if_that_does_not_import(project, scripts):
    project.write("source/make_wheel.py", (EXAMPLE / "build_defs" / "make_wheel.py").read_text())
    project.write("source/sound.c", "int answer(void) { return 42; }\n")
    project.write("source/broken.c", "int gone(void);\nint answer(void) { return gone(); }\n")
    project.write(
        "source/__init__.py", "import ctypes\nanswer = ctypes.CDLL(__path__[0] + '/lib.so').answer()\n"
    )
    axes = {"python": ["3.12"], "code": ["sound", "broken"]}
    make = [
        "gcc -shared -fPIC ${{ matrix.code }}.c -o lib.so",
        "python make_wheel.py base-1-py3-none-any.whl lib.so __init__.py",
    ]
    project.write("base.yaml", {**scripts, "matrix": axes, "package": make, "artifacts": ["*.whl"]})
    addon = {
        **scripts,
        "needs": "base.yaml",
        "matrix": axes,
        "steps": "python -c 'import base; print(base.answer)' > used",
        "artifacts": ["used"],
    }

    cells = {
        (cell["matrix"] == "base", cell["values"]["code"]): cell
        for cell in project.build(addon, status=1)["cells"]
    }

    assert (project.out / cells[False, "sound"]["artifacts"][0]["path"]).read_text() == "42\n"
    assert "undefined symbol: gone" in cells[True, "broken"]["failure"]["text"]
    assert cells[False, "broken"]["status"] == "skipped"


def test_the_smoke_test_sees_the_wheel_and_artifacts_are_published(project, scripts):
    project.write("source/make_wheel.py", (EXAMPLE / "build_defs" / "make_wheel.py").read_text())
    project.write("source/__init__.py", "answer = 42\n")
    with minio(project.folder / "minio") as s3:
        project.env |= s3.env
        matrix = {
            **scripts,
            "matrix": {"python": ["3.12"], "expect": ["42", "41"]},
            "package": "python make_wheel.py base-1-py3-none-any.whl __init__.py",
            "artifacts": ["*.whl"],
            "smoke": "test $(python -c 'import base; print(base.answer)') = ${{ matrix.expect }}",
            "publish": f"s3://{s3.bucket}/wheels",
        }

        cells = project.build(matrix, status=1)["cells"]

        assert [cell["status"] for cell in cells] == ["passed", "failed"]
        of_the_run = s3.keys(f"wheels/{project.summary()['run']}")
        assert sorted(key.rpartition("/")[2] for key in of_the_run) == [
            "base-1-py3-none-any.whl",
            "record.json",
        ]
