import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.config.tools import ToolchainSpec, ToolSpec
from farm.errors import BadInput
from farm.matrix.cell import GitSource, Patch, Replacement, Scope, Step, Verify
from farm.matrix.describe import plan_json
from farm.matrix.tools import stand_in_variables


def test_variables_are_filled_in_after_the_modes_flags(plan):
    (cell,) = plan("""
        matrix: {mode: opt-symbols, compute_cap: "8.0,9.0a"}
        toolchain: {cuda: 12.6}
        flags:
          - --config cuda
          - --define=a=${{ matrix.compute_cap | sm }} ${{cuda.version|major}}
        env:
          CUDA: ${{ cuda.home }}/bin
          TEXT: $${{ left alone }}
        targets: //:a -//:b
    """).cells
    build = cell.bind({"cuda.home": "/cuda", "cuda.version": "12.6.3"})
    assert build.flags == (
        "-c",
        "opt",
        "--copt=-g",
        "--strip=never",
        "--config",
        "cuda",
        "--define=a=sm_80,sm_90a 12",
    )
    assert build.env == {"CUDA": "/cuda/bin", "TEXT": "${{ left alone }}"}
    assert build.targets == ("//:a", "-//:b")


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("sm_ptx", "sm_80,compute_100a"),
        ("archs", "compute_80:sm_80;compute_100a:sm_100a"),
        ("nodot | semicolons", "80;100a"),
        ("spaces", "8.0 10.0a"),
    ],
)
def test_filters_give_each_build_systems_form_of_the_caps(plan, filters, expected):
    text = "matrix: {compute_cap: '8.0,10.0a'}\nenv: {A: '${{ matrix.compute_cap | FILTERS }}'}"
    assert plan(text.replace("FILTERS", filters)).cells[0].bind({}).env == {"A": expected}


def test_a_value_that_looks_like_a_template_stays_text(plan):
    (cell,) = plan("""
        matrix: {a: "${{ cuda.home }}"}
        env: {A: "${{ matrix.a }}"}
        package: echo ${{ matrix.a }}
    """).cells
    build = cell.bind({})
    assert build.env == {"A": "${{ cuda.home }}"}
    assert build.package == (
        Step(name="package", script='echo "${FARM_MATRIX_A}"', env={"FARM_MATRIX_A": "${{ cuda.home }}"}),
    )


def test_a_value_that_a_cell_lacks_is_empty_and_makes_no_argument(plan):
    cells = plan("""
        matrix: {a: [1, 2], include: {a: 2, extra: --copt=-O3, risky: true}}
        flags: ${{ matrix.extra }}
        allow_failure: ${{ matrix.risky }}
    """).cells
    assert [(cell.bind({}).flags, cell.allow_failure) for cell in cells] == [
        ((), False),
        (("--copt=-O3",), True),
    ]


def test_conditions_choose_edits_steps_and_overrides(plan, write):
    patch = write("fix.patch", "")
    opt, dbg = plan("""
        matrix: {mode: [opt, dbg]}
        patches: {file: fix.patch, strip: 0, if: {mode: Debug}}
        replace: {file: a/b, old: x, new: "${{ matrix.mode }}"}
        configure: [one, {name: second, run: two, timeout: 2m, env: {A: b}, if: {mode: [dbg, fastbuild]}}]
        flags: --a=1
        targets: //:a
        allow_failure: [{mode: dbg}]
        overrides:
          - {if: {mode: dbg}, flags: --b=2, targets: //:b, timeout: 1h}
    """).cells
    place = f"{patch.parent}/matrix.yaml"
    assert opt.edits == (Replacement(path="a/b", old="x", new="opt", place=f"{place}:4"),)
    assert dbg.edits[0] == Patch(file=patch, strip=0, place=f"{place}:3")
    assert opt.bind({}).configure == (Step(name="configure", script="one"),)
    assert dbg.bind({}).configure[1] == Step(name="second", script="two", env={"A": "b"}, timeout=120)
    assert (dbg.bind({}).flags, dbg.bind({}).targets) == (("-c", "dbg", "--a=1", "--b=2"), ("//:b",))
    assert [(cell.allow_failure, cell.timeout) for cell in (opt, dbg)] == [(False, None), (True, 3600)]


def test_axes_give_versions_and_toolchain_gives_sources(plan, folder):
    (cell,) = plan("""
        matrix: {python: 3.10, cuda: 12.6, bazel: 7.7.1}
        toolchain:
          cuda: {from: conda, parts: cuBLAS}
          cudnn: {version: 9, from: downloads/cudnn.tar.xz}
          nccl: /opt/nccl
          gcc: system
        packages: ["numpy>=1,<2", wheel, Wheel==0.40]
        packages_no_deps: keras
    """).cells
    assert cell.needs == ToolchainSpec(
        bazel=ToolSpec(version="7.7.1"),
        cuda=ToolSpec(version="12.6", source="conda", parts=("cublas",)),
        cudnn=ToolSpec(version="9", source=f"{folder}/downloads/cudnn.tar.xz"),
        nccl=ToolSpec(source="/opt/nccl"),
        gcc=ToolSpec(source="system"),
        python=ToolSpec(version="3.10"),
        packages=("numpy>=1,<2", "Wheel==0.40"),
        packages_no_deps=("keras",),
    )


def test_a_linked_archive_keeps_its_own_name(plan, folder):
    (folder / "cuda.run").symlink_to("blob")
    assert plan("toolchain: {cuda: cuda.run}").cells[0].needs.cuda == ToolSpec(source=f"{folder}/cuda.run")


def test_a_cell_needs_only_what_it_names(plan):
    assert plan("matrix: {compute_cap: 8.0}").cells[0].needs == ToolchainSpec()
    assert plan("configure: ${{ python.bin }} x.py").cells[0].needs == ToolchainSpec(python=ToolSpec())


@pytest.mark.parametrize("text", ["flags: --copt=-march=native", "env: {CC_OPT_FLAGS: -O2 -mcpu=native}"])
def test_code_for_the_builders_own_cpu_is_noticed(plan, text):
    assert plan(text).cells[0].needs.native_cpu


def test_affects_of_an_axis_covers_each_form_that_scripts_get(plan):
    (cell,) = plan("""
        matrix: {compute_cap: 8.0}
        configure: ./configure ${{ matrix.compute_cap | sm }}
        affects: {matrix.compute_cap: {sources: "*.cu"}, HOME: nothing}
    """).cells
    cuda = Scope(sources=("*.cu",))
    assert cell.affects == {
        "FARM_MATRIX_COMPUTE_CAP": cuda,
        "FARM_MATRIX_COMPUTE_CAP__SM": cuda,
        "HOME": Scope(),
    }


def test_placement_checks_and_publishing_reach_the_cell(plan):
    (cell,) = plan("""
        requires: {labels: [big], gpu: true}
        verify: {caps: false, imports: a.b}
        publish: s3://bucket/wheels
    """).cells
    assert (cell.labels, cell.gpu, cell.publish) == ({"big"}, True, "s3://bucket/wheels")
    assert cell.verify == Verify(caps=False, imports=("a.b",))
    assert plan("verify: false").cells[0].verify == Verify(caps=False, debug_info=False, wheels=False)


def test_the_source_need_not_exist(plan, folder):
    assert plan("source: absent").cells[0].source == folder / "absent"
    git = plan("matrix: {v: 2.10}\nsource: {git: 'git@host:a.git', ref: 'v${{ matrix.v }}'}").cells[0].source
    assert git == GitSource(url="git@host:a.git", ref="v2.10")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("target: //:a", "Did you mean `targets`?"),
        ("exclude: []", "unknown key `exclude`"),
        ("nodes: [node1]", "belongs in the fleet file"),
        ("matrix: {mode: opt, exclude: {mod: opt}}", "Did you mean `mode`?"),
        ("matrix: {mode: opt, exclude: [{}]}", "names no axis"),
        ("matrix: {mode: opt, excludes: [{mode: opt}]}", "Did you mean `exclude`?"),
        ("matrix: {mode: []}", "has no values"),
        ("matrix: {mode: dgb}", "Did you mean `dbg`?"),
        ("matrix: {compute_cap: ampere}", "not a compute cap"),
        ("matrix: {python: 310}", "not a version of python"),
        ("matrix: {a-b: 1, a_b: 2}", "too alike"),
        (
            "matrix: {compute_cap: 9.0, cuda: [12.6, 11.2]}",
            "CUDA 11.2 cannot build compute cap 9.0, which needs CUDA 11.8",
        ),
        (
            "matrix: {" + ", ".join(f"{a}: {list(range(10))}" for a in "abcdefghi") + "}",
            "1,000,000,000 combinations",
        ),
        ("{matrix: {flavor: a}, flags: '--a=${{ matrix.flavour }}'}", "Did you mean `matrix.flavor`?"),
        ("{matrix: {a: 1}, steps: {run: '${{ cuda.hom }}', if: {a: 2}}}", "Did you mean `cuda.home`?"),
        ("{matrix: {a: 1}, steps: {run: x, if: {b: 2}}}", "`b` is not an axis"),
        ("{matrix: {a: 1}, flags: '--a=${{ matrix.a | mayor }}'}", "Did you mean `major`?"),
        ("flags: --a=${{ matrix.a }", "not closed"),
        ("flags: --a=${{ matrix.a == 1 }}", "no expressions"),
        ("flags: --a={{ matrix.a }}", "missing its $"),
        ("{toolchain: {cuda: none}, env: {A: '${{ cuda.home }}'}}", "unless the tool is `none`"),
        ("source: ${{ cuda.home }}", "known only once cuda is installed"),
        ("flags: [--copt=-Wl,now]", "put a flag that has a comma in quotes"),
        ("flags: ['\u2014config=cuda']", "long dash"),
        ("targets: '[--config=option] //:a'", "placeholder"),
        ("targets: [--config=cuda, //:a]", "Move it to `flags`"),
        ("artifacts: /tmp/*.whl", "not inside the workspace"),
        ("replace: {file: ../a, old: b, new: c}", "not inside the source"),
        ("workspace: ../a", "not inside the source"),
        ("replace: {file: a, old: b}", "needs `new`"),
        ("patches: absent.patch", "no patch at"),
        ("packages: [numpy>=1,<2]", "in quotes if it has a comma"),
        ("toolchain: {cuda: {from: nvida}}", "Did you mean `nvidia`?"),
        ("toolchain: {cuda: {parts: cublass}}", "Did you mean `cublas`?"),
        ("timeout: 90", "not a duration"),
        ("env: {A B: c}", "name of an environment variable"),
        ("affects: {A: }", "expected `nothing`"),
        ("source: {git: a, ref: --upload-pack=x}", "not a git ref"),
        ("steps: [echo a: b]", "unknown key"),
    ],
)
def test_a_fault_is_named_with_its_line(plan, text, message):
    with pytest.raises(BadInput) as error:
        plan(f"# A comment.\n{text}")
    assert message in f"{error.value} {error.value.remedy}"
    assert error.value.place.endswith("matrix.yaml:2")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("matrix: {python: [3.10], exclude: {python: 3.1}}", "`python` is never `3.1`"),
        ("matrix: {compute_cap: [7.5, 8.0]}", "nothing uses axis `compute_cap`"),
        ("flags: --define=a=1 --define=b=2", "passed as one flag"),
    ],
)
def test_a_likely_slip_is_a_warning(plan, text, warning):
    (found,) = plan(text).warnings
    assert warning in found


KEYS = (
    "matrix source toolchain flags env targets steps smoke replace affects verify timeout overrides packages"
)
INNER = "a mode cuda compute_cap include exclude run if with from file old new git ref versions"
WORDS = [
    "",
    "a",
    "8.0",
    "opt",
    "none",
    "1h",
    "--a",
    "/",
    "~x",
    "'",
    "${{ matrix.a }}",
    "${{ cuda.home }}",
    "${{",
]
VALUES = st.recursive(
    st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(INNER.split()), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=2))
def test_any_file_is_bad_input_or_has_cells_that_bind(plan, document):
    loaded = None
    with contextlib.suppress(BadInput):
        loaded = plan(json.dumps(document))
    for cell in loaded.cells if loaded else ():
        assert "" not in cell.bind(dict.fromkeys(stand_in_variables(cell.needs), "")).flags
        assert json.dumps(plan_json(loaded))


def test_a_later_source_replaces_one_given_in_the_short_form(plan):
    (cell,) = plan("toolchain: {gcc: /opt/gcc}\noverrides: {toolchain: {gcc: {from: system}}}").cells
    assert cell.needs.gcc.source == "system"
