"""From a matrix to wheels that pip and uv install."""

import hashlib
import json
import sys

from tests.parts.git import git, make_repository
from tests.parts.minio import minio
from tests.parts.wheels import install, serve_publicly, wheel

PATCH = "--- a/notes\n+++ b/notes\n@@ -1 +1 @@\n-a\n+b\n"


def with_wheels(project, scripts, axis, values):
    """Each cell delivers a plugin that pins its runtime, as JAX's do. The runtime knows its cell's value."""
    for value in values:
        wheel(
            project.folder / "source" / value, "plugin", "runtime==1.0", fields=["Requires-Python: >=3.8, <4"]
        )
        wheel(project.folder / "source" / value, "runtime", value=repr(value))
    return {
        **scripts,
        "matrix": {axis: values},
        "package": [],
        "artifacts": f"${{{{ matrix.{axis} }}}}/*.whl",
    }


def test_variants_are_indexed_in_a_folder_and_install_with_the_wheels_that_they_pin(project, scripts):
    matrix, site = with_wheels(project, scripts, "gpu", ["a100", "h100"]), project.folder / "site"

    notes = project.build(matrix)["notes"]
    assert [it for it in notes if "all called runtime-1.0-py3-none-any.whl" in it] == notes != []
    assert "wheels: {variant: true}" in project.farm("index", "--out", site, status=2).stderr

    for gpu in ("a100", "h100"):
        project.build({**matrix, "wheels": {"variant": True}}, "--only", f"gpu={gpu}")
        project.farm("index", "--out", site)

    pair = ["plugin-1.0+a100", "runtime-1.0+a100"]
    assert install("pip", f"{site.as_uri()}/simple/", "plugin==1.0+a100", project.folder / "pip") == pair
    assert install("uv", f"{site.as_uri()}/variants/a100/simple/", "plugin", project.folder / "uv") == pair
    assert (project.folder / "uv/runtime.py").read_text() == "VALUE = 'a100'"
    assert 'data-requires-python="&gt;=3.8,&lt;4"' in (site / "simple/plugin/index.html").read_text()

    next(project.out.glob("artifacts/h100/runtime*")).write_text("changed")
    assert "has changed" in project.farm("index", "--out", site, status=2).stderr


def test_only_what_was_tested_is_published_with_a_true_record(project, scripts, put_on_path):
    put_on_path("nvidia-smi", "echo GPU-1, 81559, 550.54.15, 9.0, Disabled, H100")
    source, patch = project.folder / "source", project.write("fix.patch", PATCH)
    matrix = with_wheels(project, scripts, "compute_cap", ["9.0", "10.0"])
    project.write("source/notes", "a\n")
    make_repository(source)
    project.write("source/untracked.cc", "")
    matrix["toolchain"]["python"] = {"from": sys.base_prefix}
    matrix |= {
        "inputs": {"channel": "dev", "api_token": "", "required": "false"},
        "patches": "fix.patch",
        "package": f"echo edited while it builds > {patch}",
        "wheels": {"variant": True},
        "smoke": {"run": "python -c 'import plugin, runtime'", "required": "${{ inputs.required }}"},
        "publish": "s3://builds/wheels",
    }
    with minio(project.folder / "minio") as server:
        project.env |= server.env
        run = project.build(matrix, "--set", "api_token=hunter22")
        folder = f"wheels/{run['run']}"

        assert server.keys(folder) == [
            f"{folder}/sm90/artifacts/plugin-1.0+sm90-py3-none-any.whl",
            f"{folder}/sm90/artifacts/runtime-1.0+sm90-py3-none-any.whl",
            f"{folder}/sm90/record.json",
        ]
        index = f"{serve_publicly(server, 'wheels')}/simple/"
        assert install("uv", index, "plugin", project.folder / "uv") == [
            "plugin-1.0+sm90",
            "runtime-1.0+sm90",
        ]
        record = json.load(
            server.client.get_object(Bucket="builds", Key=f"{folder}/sm90/record.json")["Body"]
        )

    assert [cell["checks"]["smoke"] for cell in run["cells"]] == ["passed", "not run"]
    assert "sm100 is left out" in project.farm("index", "--out", "site").stderr
    assert not list(project.folder.glob("site/**/*sm100*"))
    assert record["checks"] == {"caps": "passed", "wheels": "passed", "smoke": "passed"}
    made = record["provenance"]
    assert (record["commit"], made["dirty"]) == (git(source, "rev-parse", "HEAD"), True)
    assert made["uncommitted"] == ["untracked.cc"]
    assert made["patches"] == [
        {"patch": "fix.patch", "sha256": hashlib.sha256(PATCH.encode()).hexdigest(), "strip": 1}
    ]
    assert made["packages"].keys() >= {"pip", "setuptools", "wheel"}
    assert (made["inputs"]["channel"], made["inputs"]["api_token"]) == ("dev", "***")

    project.write("fix.patch", PATCH)
    (cell,) = project.build(None, "--set", "required=true", "--only", "compute_cap=10.0", status=3)["cells"]
    assert cell["failure"]["cause"] == "the smoke test is required, and no node has a GPU for 10.0"
    assert not (project.out / "artifacts/sm100").exists()
