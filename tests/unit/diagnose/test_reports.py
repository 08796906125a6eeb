"""Failures as people report them, the shapes of Bazel's errors, and advice that fits the cell."""

import io
import tomllib
from pathlib import Path

import pytest

from farm.diagnose import blocks, log
from farm.diagnose.advice import NOTHING_LEFT
from farm.diagnose.cell_facts import cell_facts
from farm.diagnose.signatures import load_table
from farm.matrix.load import load_plan
from farm.matrix.tools import stand_in_variables
from farm.toolchains.parts import PARTS

CASES = tomllib.loads((Path(__file__).parent / "logs/reported.toml").read_text())["case"]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["report"].split("/", 4)[4])
PREFIXES = [
    "2025-03-01T10:00:00.1234567Z ",
    "2025-03-01T10:00:00.123456Z 01E ",
    "wheels\tBuild the wheel\t2025-03-01T10:00:00.1234567Z ",
    "[2025-03-01T10:00:00.123Z] #12 606.0 ",
    "(04:10:00) ",
    "10:00:00 ",
    "606.0 ",
    'Step #2 - "build": ',
    "builder-1  | ",
    "jaxlib> ",
]
ACTION = (
    "ERROR: /src/BUILD:1:8: Executing genrule //:a failed: (Exit 1): bash failed: error executing command\n"
)
NO_NVML = "a.cc:1:10: fatal error: 'third_party/gpus/cuda/nvml/include/nvml.h' file not found\n"
NEEDED = "/usr/bin/ld: warning: libz.so.1, needed by liba.so, not found (try using -rpath or -rpath-link)\n"


def first(text, facts=None):
    return log.diagnose_stream(io.BufferedReader(io.BytesIO(text.encode())), facts=facts)[0]


@each_case
def test_a_reported_failure_gets_its_line_and_its_fix(case):
    finding = first(case["log"])
    assert (finding.kind, finding.line) == (case["kind"], case["line"])
    assert case["words"] in f"{finding.cause} {finding.fix}"


@each_case
def test_a_prefix_on_every_line_changes_nothing(case):
    plain = first(case["log"])
    for prefix in PREFIXES:
        found = first("".join(prefix + line for line in case["log"].splitlines(keepends=True)))
        assert (prefix, found.line, found.cause, found.fix) == (prefix, plain.line, plain.cause, plain.fix)


@pytest.mark.parametrize("prefix", ["", *PREFIXES])
def test_what_is_harmless_stays_so_behind_a_prefix(prefix):
    lines = ["+ echo 'No space left on device'", '  12 | fail("Too many open files");', "a.cc:1:1: error: x"]
    assert first("".join(f"{prefix}{line}\n" for line in lines)).line == 3


@pytest.mark.parametrize("opening", ["Error in fail: ", "Error in fail: \n\n  ", ""])
def test_a_starlark_failure_is_its_message_wherever_that_begins(opening):
    finding = first(
        "ERROR: /src/BUILD:3:9: in wheel rule //:wheel: \nTraceback (most recent call last):\n"
        '\tFile "/src/wheel.bzl", line 3, column 9, in _impl\n\t\tfail("error: " + why)\n'
        f"{opening}Pick one platform.\nERROR: /src/BUILD:3:9: Analysis of target '//:wheel' failed\n"
        "ERROR: no such package '@x//': see above\n"
    )
    assert (finding.cause, finding.line) == ("Pick one platform.", 5 + opening.count("\n"))


def test_a_tools_own_words_come_before_those_of_whatever_ran_bazel():
    finding = first(
        f"{ACTION}reading a.in\nthe table is empty\nINFO: Elapsed time: 1s\nOSError: bazel failed\n"
    )
    assert (finding.cause, finding.line) == ("the table is empty", 3)


def test_a_header_is_followed_into_the_next_block(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 8192)
    finding = first("\n" * (8192 - len(ACTION)) + ACTION + "the table is empty\n")
    assert finding.cause == "the table is empty"


def test_a_missing_library_is_blamed_only_if_undefined_references_follow():
    assert first(NEEDED + "liba.so: undefined reference to `inflate'\n").kind == "library-missing"
    assert first(NEEDED + "a.cc:1:1: error: x\n").kind == "compile-error"


def test_a_missing_file_is_a_missing_program_only_if_it_was_to_be_run():
    error = "FileNotFoundError: [Errno 2] No such file or directory: 'patchelf'\n"
    assert first('  File "subprocess.py", line 9, in _execute_child\n' + error).kind == "program-missing"
    assert first(error).kind == "error"


@pytest.mark.parametrize(
    "line",
    [
        NEEDED,
        "(04:10:00) WARNING: No space left on device\n",
        "a.cc:1:1: fatal error: 'map' file not found\n",
    ],
)
def test_a_flood_of_one_line_is_not_read_line_by_line(monkeypatch, line):
    read, unprefixed = [], log.unprefixed
    monkeypatch.setattr(log, "unprefixed", lambda text: read.append(text) or unprefixed(text))
    assert first("Killed signal terminated program\n" + line * 5000).kind == "out-of-memory"
    assert len(read) < 100


def test_many_silent_failures_do_not_hide_the_error_after_them():
    assert first(ACTION * 100 + "ERROR: the real one\n").cause == "the real one"


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("/bin/sh: 1: ar: Argument list too long", "command-too-long", "compiler_param_file"),
        ("ERROR: Cannot use hash function BLAKE3 with remote cache.", "cache-digest", "digest_function"),
        ("W: GPG error: InRelease: NO_PUBKEY A4B469963BF863CC", "apt-key", "cuda-keyring"),
        (
            "Error downloading [https://a.test/b.zip] to /b: Unknown host: a.test",
            "dead-archive",
            "https_proxy",
        ),
        ('Prefix "b-1" was given, but not found in the archive.', "archive-layout", "strip_prefix"),
        ("Error in patch: Error applying patch /src/a.patch: CONTENT", "patch-failed", "/src/a.patch"),
        ('The supported NCCL versions are ["12.5.1"].', "hermetic-cuda-version", "three numbers"),
        (NEEDED.replace("libz", "libcuda") + "undefined reference to `cuInit'", "no-driver", "stubs"),
        ("ImportError: libcuda.so.1: cannot open shared object file", "no-driver", "LD_LIBRARY_PATH"),
        ("ld.lld: error: unable to find library -lcuda", "no-driver", "lib64/stubs"),
        ("ImportError: libcublas.so.12: cannot open shared object file", "library-missing", "[cublas]"),
        ("ERROR: no such target '@local_cuda//:cuda/bin/nvcc'", "no-cuda", "toolchain.cuda"),
        ("clang: error: cannot find libdevice for sm_89; provide", "no-cuda", "LOCAL_CUDA_PATH"),
        (
            "nvcc fatal   : Unsupported gpu architecture 'compute_35'",
            "unsupported-cap",
            "CUDA 11.8 is the last",
        ),
        ("ptxas fatal : Unsupported .version 8.3; current version is '7.8'", "ptx-too-new", "PTX 8.3"),
        (
            "mathcalls.h(79): error: exception specification is incompatible with that of previous "
            'function "sinpi"',
            "glibc-too-new",
            "2.41",
        ),
        ("Error in fail: Cannot find clang, either correct your path", "no-compiler", "clang: 18"),
        ("gcc: error: unrecognized command-line option '--cuda-path=x'", "wrong-compiler", "clang: 18"),
        ("a.c:1:2: error: odd [-Werror,-Wgnu-offsetof-extensions]", "warning-as-error", "-Wno-gnu-offsetof"),
        ("clang: error: invalid linker name in argument '-fuse-ld=lld'", "no-linker", "install lld"),
        ("/usr/bin/ld: unrecognized option '--start-lib'", "wrong-linker", "-fuse-ld=lld"),
        ("a.o: undefined reference to `std::filesystem::status(path)'", "undefined-reference", "stdc++fs"),
        ("tool: libc.so.6: version `GLIBC_2.34' not found", "runtime-too-old", "newer system"),
        ("Error in fail: The current user is root, please run as non-root", "python-as-root", "`user`"),
        ("ERROR: No matching distribution found for numpy==1.19", "python-package", "numpy==1.19"),
        ("Configuration Error: Invalid python library path: /x", "python-not-configured", "site_packages"),
        ("Incorrect version of Bazel installed.", "wrong-bazel", "toolchain.bazel"),
        (
            "Error in label_list: at index 0 of providers, got element of type NoneType, want Provider",
            "bazel-too-new",
            "Bazel 9",
        ),
        ("ERROR: MODULE.bazel.lock is no longer up-to-date because", "lockfile-stale", "bazel mod deps"),
        ("ERROR: in rule //:a: target '//b:c' is not visible from", "not-visible", "//b:c"),
    ],
)
def test_a_message_that_explains_itself_gets_its_fix(text, kind, words):
    finding = first(text)
    assert (finding.kind, finding.line) == (kind, 1)
    assert words in f"{finding.cause} {finding.fix}"


@pytest.fixture
def fix(tmp_path):
    def fix(text, matrix):
        (tmp_path / "matrix.yaml").write_text(matrix)
        (cell,) = load_plan(tmp_path / "matrix.yaml").cells
        return first(text, cell_facts(cell, cell.bind(stand_in_variables(cell.needs)))).fix

    return fix


@pytest.mark.parametrize(
    ("text", "advice", "having"),
    [
        (NO_NVML, "`parts: [nvml]`", "toolchain: {cuda: {version: 12.6, parts: nvml}}"),
        (NO_NVML, "Set `toolchain.cuda`", "matrix: {cuda: cu126}"),
        ("sh: 1: xxd: not found", "Add `vim`", "toolchain: {programs: vim>=9}"),
        (
            "Please provide `--config=cuda_wheel` for bazel build",
            "Add `--config",
            "flags: --config cuda_wheel",
        ),
        ("ModuleNotFoundError: No module named 'yaml'", "[pyyaml]", "packages: PyYAML>=6"),
        ("relocation truncated to fit", "opt-symbols", "matrix: {mode: RelWithDebInfo}"),
        ("version `GLIBCXX_3.4.30' not found", "`gcc: system`", "toolchain: {gcc: system}"),
        ("The project requires Bazel 6.5.0", "toolchain.bazel: 6.5.0", "toolchain: {bazel: 6.5.0}"),
    ],
)
def test_advice_names_the_value_to_write_unless_the_cell_has_it(fix, text, advice, having):
    assert advice in fix(text, "name: bare")
    assert advice not in fix(text, having)
    assert not fix(text, having).startswith("Or ")


def test_a_cell_that_has_every_remedy_is_given_none(fix):
    assert fix(NO_NVML, "recipe: {name: tensorflow, version: 2.17}\nmatrix: {cuda: 12.3}") == NOTHING_LEFT


def test_advice_names_only_parts_that_exist():
    named = {value for value in load_table().lookups["part"].values.values() if value != r"\1"}
    assert named <= PARTS.keys()


def test_the_manual_lists_every_kind():
    manual = (Path(__file__).parents[3] / "docs/troubleshooting.md").read_text()
    assert {it.kind for it in load_table().signatures if f"`{it.kind}`" not in manual} == set()
