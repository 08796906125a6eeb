"""With the compiler cache, every build gives what the compiler alone gives."""

import os

import pytest

from tests.parts.compilers import SigningCompiler, open_jobs
from tests.parts.differential import CUDA_EDITS, EDITS, build, code_in, states
from tests.parts.tiers import in_soak

SEED = int(os.environ.get("FARM_TEST_SEED", 1))
MORE = int(os.environ.get("FARM_TEST_ROUNDS", 0))
PLAIN = {"FARM_COMPILING": "1"}
CUDA = {"cuda": {"version": "12.6", "from": "conda"}}


def compiles(project):
    return project.summary()["compiles"]


@pytest.mark.parametrize(("name", "toolchain"), [("gcc", {}), in_soak("clang", {"clang": "18"})])
def test_edits_of_sources_headers_and_flags(project, name, toolchain):
    project.local_fleet(1)
    with open_jobs(project, toolchain) as [job]:
        for state in states(EDITS, SEED, 3 * len(EDITS) + MORE):
            argv = [
                name,
                "-Wall",
                "-Wimplicit-fallthrough",
                *state["flags"],
                *state["order"],
                *state["define"],
            ]
            argv += ["-MD", "-c", "a.cc", "-o", "out/a.o"]
            assert build(job, state, argv, "a.cc")[:3] == build(job, state, argv, "a.cc", **PLAIN)[:3], state
    assert compiles(project)["shared"] >= 10
    assert "its assembly reads another file" in [it["reason"] for it in compiles(project)["not_shared"]]


@pytest.mark.parametrize("name", ["nvcc", "clang"])
def test_edits_that_only_one_pass_of_a_cuda_compile_sees(project, name):
    project.local_fleet(1)
    with open_jobs(project, CUDA | ({"clang": "18"} if name == "clang" else {})) as [job]:
        nvcc = job.start(job.root, "sh", "-c", "command -v nvcc").communicate()[0].decode().strip()
        objects, home = {}, nvcc.removesuffix("/bin/nvcc")
        edits = CUDA_EDITS if MORE else {it: CUDA_EDITS[it] for it in ("host", "older", "shadow", "caps")}
        for state in [*(seen := list(states(edits, SEED, len(edits) + MORE))), seen[0]]:
            caps = [f"-gencode=arch=compute_{cap},code=compute_{cap}" for cap in state["caps"]]
            if name == "clang":
                caps = [f"--cuda-path={home}", "-w", *(f"--cuda-gpu-arch=sm_{cap}" for cap in state["caps"])]
            argv = [name, "-O1", *caps, "-Ione", "-Itwo", *state["define"], "-c", "a.cu", "-o", "out/a.o"]
            ours, plain = build(job, state, argv, "a.cu"), build(job, state, argv, "a.cu", **PLAIN)
            assert ours[:2] == plain[:2] == (0, ours[1]), state
            assert code_in(ours[3], f"{home}/bin/cuobjdump") == code_in(plain[3], f"{home}/bin/cuobjdump"), (
                state
            )
            assert objects.setdefault(repr(state), ours[2]) == ours[2]
    assert compiles(project)["shared"] >= 1


def test_nvccs_objects_are_the_same_wherever_they_are_compiled_and_a_hit_brings_its_dependency_file(project):
    state, objects = next(states(CUDA_EDITS, SEED, 0)), []
    argv = ["nvcc", "-Ione", "-Itwo", "-c", "a.cu", "-o", "out/a.o"]
    for cache in ("first", "second"):
        project.local_fleet(1, cache={"dir": cache})
        with open_jobs(project, CUDA) as [job]:
            objects.append(build(job, state, argv, "a.cu")[2]["a.o"])
            if cache == "second":
                listed = [
                    build(job, state, [*argv, "-MD"], "a.cu", **env)[2]["a.d"] for env in ({}, {}, PLAIN)
                ]
    assert objects[0] == objects[1]
    assert (compiles(project)["run"], compiles(project)["shared"]) == (2, 1)
    assert listed[0] == listed[1] == listed[2]


def test_another_compiler_behind_the_same_path_is_seen_even_within_a_job(project):
    project.local_fleet(1)
    gcc, state = SigningCompiler(project.folder), next(states(EDITS, SEED, 0))
    argv = ["gcc", "-Ione", "-Itwo", "-c", "a.cc", "-o", "out/a.o"]
    with open_jobs(project, {"gcc": str(gcc.path)}) as [job]:
        before = [build(job, state, argv, "a.cc")[2] for _ in range(2)]
        gcc.become("/usr/bin/gcc -O2")
        assert build(job, state, argv, "a.cc")[2] != before[0] == before[1]
    assert gcc.ran()["a.cc"] == 2


def test_an_option_that_writes_more_files_is_simply_compiled(project):
    options = ["--coverage", "-fstack-usage", "-save-temps", "-Wa,-adhln=out/listing", "-fdump-tree-original"]
    project.local_fleet(1)
    with open_jobs(project, {}) as [job]:
        for option in options * 2:
            folder = job.sandbox({"a.c": "int a(void) { return 1; }"})
            assert job.start(folder, "gcc", option, "-c", "a.c", "-o", "out/a.o").wait() == 0
            assert len(list((folder / "out").iterdir())) > 2, option
    assert [it["actions"] for it in compiles(project)["not_shared"]] == [2] * len(options)
