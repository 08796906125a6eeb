"""Which changes reach the salt, and which must not, as the launcher works it out."""

import itertools
import os
import shutil
import subprocess
import venv

import pytest

from farm.agent.bazel.bazelrc import options_in
from farm.agent.bazel.salting import salts
from farm.agent.bazel.unseen import search
from farm.agent.job import sources
from farm.agent.job.folder import SPEC, StartedJob
from farm.agent.protocol.bazel import NODE, BazelSpec, Reach, Value
from farm.agent.protocol.jobs import JobSpec
from farm.agent.toolchains import measure
from farm.sources.listing import list_source
from farm.sources.store import SourceStore


class Cell:
    """Its node has only the programs in HERE/system, which spares each test the real one's headers."""

    def __init__(self, here):
        self.here, self._jobs = here, itertools.count()
        self.write("source/WORKSPACE", "")

    def write(self, name, text):
        """An edit keeps the file's date."""
        path = self.here / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("HERE", str(self.here)))
        path.chmod(0o755 if text.startswith("#!") else 0o644)
        os.utime(path, (1, 1))

    def salts(self, *flags, env=None, steps="", affects=None, node="one"):
        store = SourceStore(self.here / node)
        source, root, steps = self.here / "source", str(store.folder), steps.replace("HERE", str(self.here))
        tree = store.add_tree(store.add_files(source, list_source(source, ())))
        checkout, folder = f"{root}/workspaces/w/source", store.folder / f"job-{next(self._jobs)}"
        folder.mkdir()
        (folder / SPEC).touch()
        env = {name: value.replace("HERE", str(self.here)) for name, value in (env or {}).items()}
        sources.check_out(root, tree, checkout)
        script = f"bazel() {{ :; }}\n{steps}"
        subprocess.run(
            ["/bin/sh", "-ec", script], cwd=checkout, env={"PATH": "/usr/bin:/bin", **env}, check=True
        )
        bazel = BazelSpec(**dict.fromkeys(BazelSpec._fields, ""))._replace(
            env={}, path=f"{self.here}/system", store=f"{self.here}/store", affects=affects or {}, steps=steps
        )
        spec = JobSpec(**dict.fromkeys(JobSpec._fields, ""))
        spec = spec._replace(bazel=bazel, tree=tree, checkout=checkout, workspace=checkout)
        values = [Value("env", name, value) for name, value in env.items()]
        options = list(options_in([flag.replace("HERE", str(self.here)) for flag in flags]))
        values += search.measured(root, StartedJob(spec, str(folder), {}, []), values, options, ())
        narrowed = [name for name, reach in bazel.affects.items() if any(reach)]
        return salts(values, narrowed, bazel.affects.keys() - narrowed)

    def sees(self, name, text="#", *flags, **more):
        """Whether an edit to that file changes the salt. Undoing it must bring the first salt back."""
        found = []
        for digit in "121":
            self.write(name, text[:-1] + digit)
            found.append(self.salts(*flags, **more).everything)
        assert found[0] == found[2]
        return found[0] != found[1]


@pytest.fixture
def cell(tmp_path):
    return Cell(tmp_path)


SCRIPT = "#!/bin/sh\necho #"


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (["--copt=-IHERE/sdk"], "sdk/deep/vector"),
        (["--copt=-isystem", "--copt=HERE/sdk"], "sdk/vector"),
        (["--copt=-IHERE/my sdk"], "my sdk/a.h"),
        (["--per_file_copt=a.cc@-DA,-IHERE/sdk"], "sdk/vector"),
        (["--linkopt=-Wl,-L,HERE/lib"], "lib/liba.a"),
        (["--linkopt=-Wl,--version-script=link/exports"], "source/link/exports"),
        (["--copt=--sysroot=HERE/root"], "root/usr/include/a.h"),
        (["--copt=-include", "--copt=%workspace%/forced.h"], "source/forced.h"),
        (["--copt=@HERE/options"], "options"),
        (["--define=sdk=HERE/sdk"], "sdk/include/vector"),
        (["--//tools:table=HERE/table.json"], "table.json"),
    ],
)
def test_what_a_flag_names_is_in_the_key(cell, flags, name):
    assert cell.sees(name, "#", *flags)


@pytest.mark.parametrize(
    ("env", "name", "text"),
    [
        ({"CC": "HERE/tools/cc"}, "tools/cc", SCRIPT),
        ({"CC": "mine -O2"}, "system/mine", SCRIPT),
        ({"PATH": "HERE/bin:$PATH"}, "bin/anything", SCRIPT),
        ({"CPATH": "/absent:HERE/sdk"}, "sdk/vector", "#"),
        ({"LD_LIBRARY_PATH": "HERE/lib"}, "lib/liba.so.1", "#"),
        ({"PYTHONPATH": "HERE/site"}, "site/build/a.py", "#"),
        ({"CFLAGS": "-O2 -I HERE/sdk"}, "sdk/vector", "#"),
    ],
)
def test_what_a_variable_names_is_in_the_key(cell, env, name, text):
    assert cell.sees(name, text, env=env)


@pytest.mark.parametrize(
    ("build", "name", "text"),
    [
        ('cc_library(copts = ["-IHERE/sdk"])', "sdk/vector", "#"),
        ('cc_library(linkopts = ["HERE/liba.a"])', "liba.a", "#"),
        ('genrule(cmd = "HERE/tool > $@")', "tool", SCRIPT),
        ('cxx_builtin_include_directories = ["HERE/include"]', "include/vector", "#"),
        ('cc_library(copts = ["-IHERE/my sdk"])', "my sdk/vector", "#"),
        ('genrule(cmd = "cat $(location a) HERE/table > $@")', "table", "#"),
        ('version = ctx.read("HERE/version")', "version", "#"),
        ('genrule(cmd = "cat HERE/table > $@")', "table", "#"),
        ('genrule(cmd = "cat $${SDK}/table > $@")', "sdk/table", "#"),
        ('genrule(cmd = "true | generate > $@")', "system/generate", SCRIPT),
        ('genrule(cmd = "tools/undeclared > $@")', "source/tools/undeclared", SCRIPT),
        ('tool_path(name = "gcc", path = "wrapper.sh")', "source/wrapper.sh", SCRIPT),
        ("", "source/crosstool/wrapper.tpl", SCRIPT),
        ("", "source/a.bzl", 'repository_rule(lambda ctx: ctx.file("wrapper", FLAGS))\nFLAGS = #'),
    ],
)
def test_what_the_source_names_is_in_the_key(cell, build, name, text):
    cell.write("source/BUILD", build)
    assert cell.sees(name, text, env={"SDK": "HERE/sdk"})


def test_names_are_followed_from_one_script_to_the_next(cell):
    cell.write("source/BUILD", 'genrule(tools = ["declared.sh"], cmd = "$(location declared.sh)")')
    cell.write("source/declared.sh", "#!/bin/sh\nexec HERE/tools/first")
    cell.write("tools/first", '#!/bin/sh\n. "$(dirname "$0")/second"')
    cell.write("tools/second", "gcc -I${0%/*}/../sdk")
    cell.write("source/a.c", '#include "HERE/direct.h"')
    assert cell.sees("sdk/vector")
    assert cell.sees("direct.h")


def test_the_folders_that_a_compiler_searches_unasked_are_in_the_key(cell):
    options = '-nostdinc "--sysroot=$0.root" -idirafter "$0.h" "$@"'
    cell.write("system/gcc", f"#!/bin/sh\nexec {shutil.which('gcc')} {options}")
    assert cell.sees("system/gcc.h/vector")
    assert cell.sees("system/gcc.root/usr/lib/liba.a")
    assert not cell.sees("system/gcc.h/vector", affects={NODE: Reach()})


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("source/BUILD", 'copts = ["-march=native"]', []),
        ("wrap", "#!/bin/sh\ngcc -mtune=native", ["--define=CC=HERE/wrap"]),
        ("unused", "", ["--host_copt=-march=native"]),
    ],
)
def test_the_cpu_is_in_the_key_only_where_something_asks_for_it(cell, monkeypatch, name, text, flags):
    def on_two_cpus(*flags):
        found = set()
        for cpu in ("old", "new"):
            monkeypatch.setattr(measure, "cpu", lambda cpu=cpu: cpu)
            found.add(cell.salts(*flags).everything)
        return len(found)

    cell.write("source/README.md", "Try -march=native.")
    assert on_two_cpus() == 1
    cell.write(name, text)
    assert on_two_cpus(*flags) == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("source/a.c", "#"),
        ("source/tool.sh", SCRIPT),
        ("source/table", "#"),
        ("source/other/BUILD", 'cc_library(name = "more")\nA = #'),
        ("ledger", "#"),
        ("results/log.txt", "#"),
        ("downloads/a.whl", "#"),
        ("system/red", SCRIPT),
        ("store/v1/gcc/include/a.h", "#"),
    ],
)
def test_what_bazel_sees_and_what_no_action_reads_cost_no_hit(cell, name, text):
    command = "./tool.sh a.c; cat table; echo >> $$RESULTS/log.txt"
    rule = f'genrule(srcs = ["a.c", "table"], tools = [":tool.sh"], cmd = "{command}", log = "HERE/ledger")'
    cell.write("source/BUILD", rule)
    flags = ("--distdir=HERE/downloads", "--define=color=red", "--define=top=%workspace%")
    env = {"RESULTS": "HERE/results", "TMP": "HERE", "CPATH": "HERE/store/v1/gcc/include"}
    assert not cell.sees(name, text, *flags, env=env)


WRAPPER = "printf '#!/bin/sh\\nexec gcc -I%s %s' $PWD/gen \"$FLAG\" > wrap; chmod +x wrap"
NAMES_IT = "--define=CC=%workspace%/wrap"


def test_a_step_counts_by_what_it_writes_and_alike_on_every_node(cell):
    def salt(steps, **more):
        return cell.salts(NAMES_IT, steps=steps, **more).everything

    first = salt(f"FLAG=-O1; {WRAPPER}; bazel build //:a")
    assert salt(f"echo hello; FLAG=-O1\n{WRAPPER}; bazel build //:a //b/...", node="two") == first
    assert salt(f"FLAG=-O2; {WRAPPER}; bazel build //:a") != first


@pytest.mark.parametrize("file", ["level", "HERE/level"])
@pytest.mark.parametrize("is_named", [True, False])
def test_data_that_a_step_writes_is_in_the_key(cell, file, is_named):
    cell.write("source/BUILD", f'run(reads = "{file}")' * is_named)
    assert cell.sees("source/configure", f"#!/bin/sh\necho > {file} #", steps="./configure")


@pytest.mark.parametrize("copy", ["unnamed.h", "unnamed"])
def test_what_a_step_brings_in_from_outside_is_in_the_key(cell, copy):
    assert cell.sees("settings", steps=f"cp HERE/settings {copy}")


def test_a_link_that_a_step_makes_counts_by_what_it_leads_to(cell):
    assert cell.sees("sdk/a.h", steps="ln -s HERE/sdk linked")


def test_the_packages_of_a_python_that_is_named_are_in_the_key(cell):
    venv.create(cell.here / "venv", symlinks=True)
    (packages,) = cell.here.glob("venv/lib/*/site-packages")
    assert cell.sees(packages / "a.py", "#", "--python_path=HERE/venv/bin/python")


def test_a_tool_in_the_store_adds_nothing_even_where_it_is_a_link(cell):
    cell.write("tool", SCRIPT)
    (cell.here / "store").mkdir()
    (cell.here / "store/python").symlink_to(cell.here / "tool")
    assert cell.salts("--define=python=HERE/store/python") == cell.salts()


def test_a_declared_file_that_a_step_writes_costs_no_other_hit(cell):
    cell.write("source/BUILD", 'cc_library(hdrs = ["version.h"])')
    assert len({cell.salts(steps=f"echo {it} > version.h").everything for it in "12"}) == 1


def test_a_steps_log_and_its_list_of_targets_cost_no_hit(cell):
    steps = ("date +%N > log; bazel build //:a", "# Both.\ndate +%N > log; bazel build //:a \\\n  @b//:c :d")
    assert len({cell.salts(steps=it).everything for it in steps}) == 1


def test_a_narrowed_value_in_a_wrapper_stays_narrow_and_hides_no_edit(cell):
    def salted(caps):
        affects = {"CAPS": Reach(sources=["*.cu"])}
        return cell.salts(NAMES_IT, steps="./configure", env={"CAPS": caps}, affects=affects)

    cell.write(
        "source/configure", f'#!/bin/sh\n. ./flags\nFLAG="$FLAG sm_$(echo $CAPS | tr -d .)"\n{WRAPPER}'
    )
    cell.write("source/flags", "FLAG=-O1")
    first, other = salted("8.0"), salted("9.0")
    assert first.everything == other.everything
    assert first.narrowed != other.narrowed
    cell.write("source/flags", "FLAG=-O2")
    assert salted("8.0").everything != first.everything
