"""Changes things behind Bazel's back, and compares farm's warm build with plain Bazel's cold one.

Each kind of change has a digit that reaches the artifact in its own way. A change keeps its file's size and
date. It all happens on a throw-away copy of this machine, since some kinds are in /usr.
"""

import contextlib
import random
import re
import shutil
import subprocess

from tests.parts.bazel import bazel_command
from tests.parts.overlay import overlaid_machine
from tests.parts.project import Project
from tests.parts.workload import BAZELRC

RULES = """\
def _run(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.run_shell(
        command = "set -e; OUT=%s; { %s; } > $OUT" % (output.path, ctx.attr.cmd),
        inputs = ctx.files.srcs,
        outputs = [output],
        env = {"COPTS": " ".join(ctx.fragments.cpp.copts)},
        use_default_shell_env = True,
        execution_requirements = {"no-sandbox": ""},
    )
    return [DefaultInfo(files = depset([output]))]

ATTRS = {"cmd": attr.string(), "srcs": attr.label_list(allow_files = True)}
run = rule(_run, fragments = ["cpp"], attrs = ATTRS)
"""
REPOSITORY = """\
def _tools(ctx):
    ctx.template("generated", Label("//:generated.tpl"))
    ctx.file("BUILD")
    ctx.file("made.bzl", "MADE = True")

tools = repository_rule(_tools)
"""
BUILD = """\
load(":rules.bzl", "run")
load("@tools//:made.bzl", "MADE")
run(name = "c", srcs = ["p.c"], cmd = "$WRAPPER $COPTS -IHERE/by_build -c p.c -o $OUT.o; " +
    "gcc $OUT.o -LHERE/lib -lnamed -lfarmsystem -o $OUT.bin; $OUT.bin; rm $OUT.o $OUT.bin")
run(name = "tools", cmd = "HERE/tools/named; on-path --now; farm-system-tool --now; ./undeclared.sh")
run(name = "files", srcs = ["linked/config"],
    cmd = "cat stepped linked/config; ../../external/tools/generated")
run(name = "python",
    cmd = "python3 -Bc 'import on_python_path, farm_system_package'; echo variable $VARIABLE")
"""
HEADERS = ("by_variable", "by_rc", "by_build", "by_path", "system_header")
MACROS = (*HEADERS, "wrapper", "imported", "library()", "system_library()")
PROGRAM = """\
#include <stdio.h>
#include <by_variable.h>
#include <by_rc.h>
#include <by_build.h>
#include <farm_system.h>
#include "HERE/by_path.h"
int library(void), system_library(void);
int main(void) {
  puts("source #");
%s}
""" % "".join(f'  printf("{it.rstrip("()")} %d\\n", {it});\n' for it in MACROS)  # noqa: UP031
CONFIGURE = """\
#!/bin/sh -e
printf '#!/bin/sh\\nexec gcc -Dwrapper=%s -Dimported=$(cat %s) "$@"\\n' '#' "$PWD/level" > wrap; chmod +x wrap
echo "build --action_env=WRAPPER=$PWD/wrap" > .configured
python3 -B -c 'import levels'
"""

FILES = {
    "source": ("source/p.c", PROGRAM),
    "wrapper": ("source/configure", CONFIGURE),
    "imported": ("source/levels.py", "open('level', 'w').write('#')\n"),
    "by_variable": ("by_variable/by_variable.h", "#define by_variable #\n"),
    "by_rc": ("by_rc/by_rc.h", "#define by_rc #\n"),
    "by_build": ("by_build/by_build.h", "#define by_build #\n"),
    "by_path": ("by_path.h", "#define by_path #\n"),
    "library": ("lib/libnamed.a", "int library(void) { return #; }"),
    "named": ("tools/named", "#!/bin/sh\necho named #\n. HERE/settings/sourced\n"),
    "sourced": ("settings/sourced", "echo sourced #\n"),
    "on_path": ("bin/on-path", "#!/bin/sh\necho on_path #\n"),
    "undeclared": ("source/undeclared.sh", "#!/bin/sh\necho undeclared #\n"),
    "generated": ("source/generated.tpl", "#!/bin/sh\necho generated #\n"),
    "linked": ("common/config", "linked #\n"),
    "package": ("packages/on_python_path.py", "print('package #')\n"),
    "system_header": ("/usr/local/include/farm_system.h", "#define system_header #\n"),
    "system_library": ("/usr/local/lib/libfarmsystem.a", "int system_library(void) { return #; }"),
    "system_tool": ("/usr/local/bin/farm-system-tool", "#!/bin/sh\necho system_tool #\n"),
    "system_package": (
        "/usr/lib/python3/dist-packages/farm_system_package.py",
        "print('system_package #')\n",
    ),
}
"""By kind, a file and its text, in which a `#` that stands alone is the digit."""
KINDS = (*FILES, "stepped", "variable")
HARMLESS = ("targets", "dates")
"""These must cost no hit."""
TARGETS = ["//:c", "//:tools", "//:files", "//:python"]
PACKAGE = "cat bazel-bin/*.txt > all"


class _Copy(Project):
    """A project whose commands run on the copy of this machine."""

    there = ()

    def _argv(self, arguments):
        return [*self.there, f"--wd={self.folder}", *super()._argv(arguments)]


class Rounds:
    def __init__(self, project):
        self._project, self._here = project, project.folder
        self._digits = dict.fromkeys(KINDS, 1)
        self._targets = list(TARGETS)
        self._bazel = [*bazel_command(), f"--output_base={self._here}/cold/base"]
        project.local_fleet(1)
        rc = f"try-import %workspace%/.configured\nbuild:sdk --copt=-isystem --copt={self._here}/by_rc\n"
        flags = "--config=sdk --action_env=C_INCLUDE_PATH --action_env=PYTHONPATH --action_env=VARIABLE"
        flags += " --incompatible_merge_fixed_and_default_shell_env"
        project.write("source/.bazelrc", f"{BAZELRC}{rc}build {flags}\n")
        project.write("source/WORKSPACE", 'load(":repository.bzl", "tools")\ntools(name = "tools")\n')
        project.write("source/repository.bzl", REPOSITORY)
        project.write("source/rules.bzl", RULES)
        project.write("source/BUILD", BUILD.replace("HERE", str(self._here)))
        project.write("source/common/config", "the wrong file\n")
        (self._here / "shared").mkdir()
        (self._here / "shared/config").symlink_to("../common/config")
        (self._here / "source/linked").symlink_to("../shared")
        for kind in FILES:
            self._write(kind)

    def play(self, seed, count):
        """Each round makes one change, since a second that is seen would hide a first that is not."""
        chance, kinds = random.Random(seed), []
        while len(kinds) < count:
            kinds += chance.sample([*KINDS, *HARMLESS], len(KINDS) + len(HARMLESS))
        for kind in kinds[:count]:
            warm = self.check(kind, chance)
            assert warm == self.cold(), kind

    def check(self, kind, chance):
        """Makes one change, and returns the artifact's text once that has been seen to follow it."""
        self.change(kind, chance)
        warm, executed = self.warm()
        assert sorted(warm.splitlines()) == sorted(f"{it} {n}" for it, n in self._digits.items()), kind
        assert not (executed and kind in HARMLESS), kind
        return warm

    def change(self, kind, chance):
        if kind == "targets":
            self._targets = [*chance.sample(TARGETS, len(TARGETS)), chance.choice(TARGETS)]
        elif kind == "dates":
            self._run("touch", *(self._here / name for name, _ in FILES.values()))
        else:  # With so few digits, an earlier state often comes back, and is then in the cache.
            self._digits[kind] = chance.choice([it for it in (1, 2, 3) if it != self._digits[kind]])
            self._write(kind) if kind in FILES else None

    def warm(self):
        """The artifact's text, and how many actions ran."""
        (cell,) = self._project.build(self._matrix())["cells"]
        return self._project.artifacts()[""], cell["actions"]["executed"]

    def cold(self):
        """No farm, no cache, no outputs and no repositories. Only Bazel's process is kept, to save time."""
        matrix, copy = self._matrix(), self._here / "cold/source"
        self._run("rm", "-rf", *copy.glob("*"), *self._here.glob("cold/base/external/*tools.marker"))
        shutil.copytree(self._here / "source", copy, dirs_exist_ok=True)  # Bazel ends with its folder.
        env = {**matrix["env"], "PATH": f"{self._here}/bin:/usr/bin:/bin:/usr/local/bin"}
        script = ["bazel() { $BAZEL $@; }; bazel clean", matrix["configure"], matrix["steps"], PACKAGE]
        words = [f"{name}={value}" for name, value in {**env, "BAZEL": " ".join(self._bazel)}.items()]
        return self._run("env", f"--chdir={copy}", *words, "sh", "-ec", "\n".join([*script, "cat all"]))

    def _matrix(self):
        return {
            "source": "source",
            "toolchain": {"bazel": {"version": "7.7.1", "from": "conda"}, "gcc": "system"},
            "env": {
                "C_INCLUDE_PATH": f"{self._here}/by_variable",
                "PYTHONPATH": f"{self._here}/packages",
                "PATH": f"{self._here}/bin:$PATH",
                "VARIABLE": str(self._digits["variable"]),
            },
            "configure": "./configure",
            "steps": f"echo stepped {self._digits['stepped']} > stepped\n"
            f"bazel build {' '.join(self._targets)}",
            "package": PACKAGE,
            "artifacts": ["all"],
        }

    def _write(self, kind):
        name, text = FILES[kind]
        text = re.sub(r"#(?![!\w])", str(self._digits[kind]), text).replace("HERE", str(self._here))
        make = 'cat > "$0"; chmod +x "$0"' if text.startswith("#!") else 'cat > "$0"'
        if name.endswith(".a"):
            make = 'gcc -xc -c - -o "$0.o"; ar rcD "$0" "$0.o"; rm "$0.o"'
        script = f'mkdir -p "$(dirname "$0")"; {make}; touch -d @1000000000 "$0"'
        self._run("sh", "-ec", script, self._here / name, text=text)

    def _run(self, *argv, text=""):
        done = subprocess.run([*self._project.there, *argv], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


@contextlib.contextmanager
def warm_node(folder):
    with overlaid_machine(folder / "machine") as there, _Copy(folder / "project") as project:
        project.there = there
        rounds = Rounds(project)
        rounds.warm()
        yield rounds
