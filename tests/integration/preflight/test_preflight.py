"""`farm doctor --matrix`, `farm provision --dry-run` and a build must say the same, before any download."""

import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.parts import nvidia
from tests.parts.loopback import free_port
from tests.parts.web import serve
from tests.parts.workbench import script


@pytest.fixture
def site(tmp_path):
    with serve(tmp_path / "site") as served:
        yield served


@pytest.fixture
def matrix(project, site):
    """Writes a fleet with empty stores, and gives a matrix whose one cell passes without a real Bazel."""
    project.env["FARM_DOWNLOADS"] = str(project.folder / "downloads")
    write_fleet(project, site.url)
    project.write("source/sub/MODULE.bazel", "")
    bazel = script(project.folder / "bazel", "echo bazel 7.7.1")
    gcc = script(project.folder / "gcc", "echo 11.4.0")
    return {"source": "source", "toolchain": {"bazel": str(bazel), "gcc": str(gcc)}, "steps": "true"}


def write_fleet(project, url, count=1):
    names = [f"node{number + 1}" for number in range(count)]
    nodes = {
        name: {"local": True, "root": str(project.root(name)), "toolchains": f"{project.root(name)}-store"}
        for name in names
    }
    mirrors = {"nvidia": url, "bazel": f"{url}/bazel", "pip": f"{url}/simple", "conda": f"{url}/conda"}
    project.write("farm.yaml", {"nodes": nodes, "mirrors": mirrors})


def with_cases(matrix, cases):
    overrides = [{"if": {"case": name}, **settings} for name, settings in cases.items()]
    return {**matrix, "matrix": {"case": list(cases)}, "overrides": overrides}


def foresee(project, matrix, *, status):
    """The errors of the doctor, and what the dry run says. `status` is the dry run's."""
    project.write("matrix.yaml", matrix)
    with ThreadPoolExecutor() as pool:
        asked = ("doctor", "--matrix", "matrix.yaml", "--json")
        doctor = pool.submit(project.farm, *asked, status=3 if status else 0)
        dry_run = project.farm("provision", "--matrix", "matrix.yaml", "--dry-run", status=status)
    findings = json.loads(doctor.result().stdout)["findings"]
    errors = [f"{it['cause']} {it['remedy']}" for it in findings if it["severity"] == "error"]
    return "\n".join(errors), dry_run.stderr


def add_wheel(site, name, tag="py3-none-any"):
    path = site.folder / f"simple/{name}/{name}-1.0-{tag}.whl"
    path.parent.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        )
        wheel.writestr(f"{name}-1.0.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")


def test_each_faulty_cell_is_refused_alike_before_any_download_and_the_fine_one_builds(project, site, matrix):
    nvidia.publish(site.folder, "cuda", "12.6.3", nvidia.small_cuda())
    nvidia.publish(site.folder, "cudnn", "9.8.0", {"cudnn": nvidia.small_cudnn("9.8.0")}, "cuda11")
    site.put("bazel/7.7.1/bazel-7.7.1-linux-x86_64", b"")
    record = {"name": "bazel", "version": "6.5.0", "build": "0", "build_number": 0, "depends": []}
    for subdir, packages in (("linux-64", {"bazel-6.5.0-0.tar.bz2": record}), ("noarch", {})):
        site.put(f"conda/{subdir}/repodata.json", json.dumps({"packages": packages}).encode())
    cuda = {"cuda": "12.6"}
    faults = {
        "bazel": ({"toolchain": {**cuda, "bazel": {"version": "6.9.9", "from": "bazelisk"}}}, "has 7.7.1"),
        "conda": ({"toolchain": {**cuda, "bazel": {"version": "6.9.9", "from": "conda"}}}, "6.5.0"),
        "cuda": ({"toolchain": {"cuda": "12.7"}}, "It has 12.6.3"),
        "old": ({"toolchain": {"cuda": "11.2"}}, "cuda: {version: 11.2, from: PATH}"),
        "cudnn": ({"toolchain": {**cuda, "cudnn": "9"}}, "built for cuda11, not for CUDA 12.6"),
        "tensorrt": ({"toolchain": {**cuda, "tensorrt": "10"}}, "tensorrt: {from: PATH}"),
        "archive": ({"toolchain": {**cuda, "nccl": {"from": "./nccl.txz"}}}, "there is no file"),
        "url": ({"toolchain": {**cuda, "nccl": {"from": f"{site.url}/nccl.txz"}}}, "answered 404"),
        "package": ({"toolchain": {**cuda, "programs": ["no-such-package"]}}, "no-such-package"),
        "program": (
            {"toolchain": {**cuda, "gcc": "system"}, "package": "no-such-program dist"},
            "`toolchain.programs`",
        ),
        "workspace": ({"toolchain": cuda, "targets": ["//..."]}, "`workspace: sub`"),
    }
    assert_refused_alike(project, matrix, faults)
    assert not [path for path, _ in site.requests if path.endswith(".xz")]


def test_a_package_for_trying_wheels_that_has_none_for_the_python_is_refused_alike(project, site, matrix):
    for name in ("pip", "setuptools", "wheel"):
        add_wheel(site, name)
    add_wheel(site, "ancient", "cp27-cp27mu-manylinux1_x86_64")
    settings = {"packages": ["wheel"], "verify": {"packages": ["ancient"]}}
    assert_refused_alike(project, matrix, {"wheel": (settings, "No matching distribution found for ancient")})


def assert_refused_alike(project, matrix, faults):
    """`faults` gives, by name, the settings of a cell and some words of its refusal."""
    cases = {"fine": {}, **{name: settings for name, (settings, _) in faults.items()}}
    doctor, dry_run = foresee(project, with_cases(matrix, cases), status=2)
    summary = project.build(status=1)

    cells = {cell["values"]["case"]: cell for cell in summary["cells"]}
    assert cells.pop("fine")["status"] == "passed"
    for name, (_, words) in faults.items():
        failure = cells[name]["failure"]
        assert (failure["blame"], cells[name]["attempts"], cells[name]["retries"]) == ("code", [], 0), name
        assert words in f"{failure['cause']} {failure['fix']}", failure
        assert failure["cause"] in doctor
        assert failure["cause"] in dry_run
    assert not any(node["problem"] for node in summary["nodes"])


def test_what_the_fleet_lacks_is_refused_alike_and_keeps_its_exit_status(project, site, matrix):
    nvidia.publish(site.folder, "cuda", "12.6.3", nvidia.small_cuda())
    manifest = site.folder / "cuda/redist/redistrib_12.6.3.json"
    manifest.write_text(manifest.read_text().replace('"size": "', '"size": "9000000000000'))
    own = nvidia.write_tree(project.folder / "cuda", nvidia.merged(nvidia.small_cuda()))
    faults = {
        "disk": ({"toolchain": {"cuda": "12.6"}}, "tools need at least"),
        "folder": ({"toolchain": {"cuda": {"from": str(project.folder / "absent")}}}, "there is no cuda in"),
        "part": ({"toolchain": {"cuda": {"from": str(own), "parts": ["cupti"]}}}, "lacks cupti"),
        "gpu": ({"requires": {"gpu": True}}, "a GPU"),
    }
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    cases = {name: settings for name, (settings, _) in faults.items()}
    doctor, dry_run = foresee(project, with_cases(matrix, cases), status=3)
    for cell in project.build(status=3)["cells"]:
        words = faults[cell["values"]["case"]][1]
        assert all(words in said for said in (doctor, dry_run, cell["failure"]["cause"])), words
        assert not cell["attempts"]
    assert "on the controller" in doctor


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"patches": ["stale.patch"]}, "stale.patch"),
        ({"requires": {"labels": ["arm"]}}, "no node has the labels arm"),
    ],
)
def test_what_stops_a_whole_run_is_refused_alike(project, matrix, change, words):
    project.write("stale.patch", "--- a/sub/MODULE.bazel\n+++ b/sub/MODULE.bazel\n@@ -1 +1 @@\n-old\n+new\n")
    doctor, dry_run = foresee(project, {**matrix, **change}, status=2)
    build = project.farm("build-matrix", "matrix.yaml", status=2).stderr
    assert all(words in said for said in (doctor, dry_run, build))


def test_a_cell_goes_straight_to_the_node_that_has_its_tool(project, site, matrix):
    """Local nodes differ only in their roots, so the Bazel says whose agent asks."""
    asks = 'case "$(tr "\\0" " " < /proc/$PPID/cmdline)" in *node2*) echo bazel 7.7.1;; *) exit 1;; esac'
    script(project.folder / "bazel", asks)
    write_fleet(project, site.url, count=2)
    cells = project.build(with_cases(matrix, {"a": {}, "b": {}}))["cells"]
    assert [[attempt["node"] for attempt in cell["attempts"]] for cell in cells] == [["node2"], ["node2"]]


def test_remembered_answers_serve_offline_and_a_program_is_judged_once_the_tools_are_there(
    project, site, matrix
):
    nvidia.publish(site.folder, "cuda", "11.8.0", nvidia.small_cuda("11.8"))
    for version, cuda in (("9.1.0", "11"), ("9.8.0", "11"), ("9.12.0", "12")):
        nvidia.publish(site.folder, "cudnn", version, {"cudnn": nvidia.small_cudnn(version)}, f"cuda{cuda}")
    matrix["toolchain"] |= {"cuda": "11.8", "cudnn": "9"}
    cases = {"fine": {"steps": "nvcc"}, "late": {"steps": ["touch $HOME/began", "no-such-program"]}}
    project.env["HOME"] = str(project.folder)
    fine, late = project.build(with_cases(matrix, cases), status=1)["cells"]
    assert (fine["status"], fine["toolchain"]["cudnn"]) == ("passed", "9.8.0")
    assert "`no-such-program`" in late["failure"]["cause"]
    assert not (project.folder / "began").exists()

    write_fleet(project, site.url, count=2)  # The second node has nothing, and gets it from the controller.
    asked = len(site.requests)
    assert foresee(project, matrix, status=0) == ("", "")
    project.build(with_cases(matrix, {"a": {}, "b": {}}))
    assert len(site.requests) == asked


def test_a_source_that_does_not_answer_fails_the_checks_and_counts_against_no_node(project, matrix):
    write_fleet(project, f"http://127.0.0.1:{free_port()}")
    matrix["toolchain"]["cuda"] = "12.6"
    assert all("could not be downloaded" in said for said in foresee(project, matrix, status=3))
    [cell] = project.build(status=3)["cells"]
    assert (cell["retries"], cell["failure"]["blame"]) == (0, "fleet")
    assert "could not be downloaded" in cell["failure"]["cause"]


def test_plan_warns_of_a_recipes_cuda_that_no_source_has(project):
    project.write("matrix.yaml", {"recipe": {"name": "tensorflow", "version": "2.11"}})
    assert "CUDA 11.2 is older than NVIDIA's archives" in project.farm("plan").stderr
