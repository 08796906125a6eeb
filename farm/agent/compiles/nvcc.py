"""A call of nvcc, which is a list of steps that `--dryrun` prints.

`nvcc -E` shows only one of its passes. So the preprocessor's steps are run here for the key, and on a miss
the others go on from their files, which makes the key cost nothing.
"""

import os
import re
import shlex
import shutil
import tempfile
from typing import List, Optional, Sequence

from farm.agent.compiles import arguments as read
from farm.agent.compiles.calls import (
    ANY_EXECROOT,
    CompilerCall,
    Evidence,
    Ran,
    Unshareable,
    in_execroot,
    on_path,
    run,
)

SCRATCH_DESCRIPTOR = 97
SCRATCH = f"/proc/self/fd/{SCRATCH_DESCRIPTOR}"
"""nvcc puts the names of its temporary files into the object. This one is the same for every call."""
ONLY_ASKS = re.compile(
    r"--?(E|preprocess|M|MM|generate-(nonsystem-)?dependencies|dryrun|V|version|h|help|list-.*)"
)
KEEPS_FILES = re.compile(r"--?(keep.*|save-temps|clean.*)")
DOES_MORE = re.compile(r"--?(time|fdevice-time-trace|run|v|verbose|odir|output-directory)(=.*)?")
SOURCE_PATH = re.compile(r'(--orig_src_file_name "([^"/][^"]*)" --orig_src_path_name )"[^"]*"')
"""Names in unnamed namespaces are made from this, which differs between sandboxes and nodes."""
STAGES = ("cudafe++", "cicc", "ptxas", "fatbinary")
LATE_HEADERS = '#include "crt/host_runtime.h"\n#include "fatbinary_section.h"\n'
"""The code that nvcc generates includes these in the last step, which no earlier pass reads."""


class NvccCall(CompilerCall):
    """Runs nvcc's steps itself where it can, and otherwise nvcc."""

    def __init__(self, program: str, argv: Sequence[str]) -> None:
        self.tool, self.program, self.argv = "nvcc", program, argv
        self.source = self.output = self._scratch = ""
        self.is_light = len(argv) < 2 or any(map(ONLY_ASKS.fullmatch, argv))
        if self.is_light:
            return
        self._env = dict(os.environ)
        self._steps: List[str] = []
        self._left: Optional[List[str]] = None
        """The steps that are still to run, once the preprocessor's have."""
        self._said = b""
        if not any(map(KEEPS_FILES.fullmatch, argv)):
            self._open_scratch()
        self._read_steps()
        self._passes = [step for step in self._steps if _value(step, "-o").endswith(".ii") and " -E " in step]
        sources = {shlex.split(step)[-3] for step in self._passes}
        self.source = min(sources, default="")
        self.output = (
            _value(self._steps[-1], "-o") or _value(self._steps[-1], "--create") if self._steps else ""
        )
        self.outputs = [self.output]
        self._is_one_file = len(sources) == 1

    def examine(self, evidence: Evidence) -> None:
        if not (self._scratch and self._is_one_file and self.output) or any(
            map(DOES_MORE.fullmatch, self.argv)
        ):
            raise Unshareable("it does more than compile one CUDA file")
        host, *host_words = shlex.split(self._passes[0])
        rest = [step for step in self._steps if step not in self._passes]
        for step in rest:
            self._examine_step(step, host, evidence)
        _check_host(host_words)
        for step in self._passes:
            self._said += self._preprocess(step, evidence)
        if not any(step.startswith("--") for step in rest):
            self._left = rest

    def run(self) -> Ran:
        if self._left is None:
            return super().run()
        ran = Ran(0, b"", self._said)
        for step in self._left:
            done = run(["/bin/sh", "-c", step], self._env)
            ran = Ran(done.status, ran.stdout + done.stdout, ran.stderr + done.stderr)
            if ran.status:
                break
        return ran

    def close(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _open_scratch(self) -> None:
        self._scratch = tempfile.mkdtemp(prefix="farm-nvcc-")
        os.dup2(os.open(self._scratch, os.O_RDONLY), SCRATCH_DESCRIPTOR)
        self.argv = [self.argv[0], "--keep", "--keep-dir", SCRATCH, *self.argv[1:]]

    def _read_steps(self) -> None:
        plan = run([self.argv[0], "--dryrun", *self.argv[1:]], program=self.program)
        for line in os.fsdecode(b"" if plan.status else plan.stderr).splitlines():
            setting = re.fullmatch(r"#\$ (\w+)=(.*)", line)
            if setting:
                self._env[setting[1]] = setting[2]
            elif line.startswith("#$ "):
                step = line[3:].strip()
                self._steps.append(
                    SOURCE_PATH.sub(rf'\1"{ANY_EXECROOT}/\2"', step) if in_execroot() else step
                )
            else:
                self._said += os.fsencode(line + "\n")

    def _examine_step(self, step: str, host: str, evidence: Evidence) -> None:
        program, *words = shlex.split(step.replace("$CICC_PATH", self._env.get("CICC_PATH", "")))
        if step.startswith("-- Filter Dependencies -- > "):  # Which only nvcc itself can do.
            self.outputs.append(step.partition(" > ")[2])
            evidence.words += self.argv[1:]
        elif program == host and "-c" in words:
            self._examine_host_compile(host, _check_host(words), evidence)
        elif os.path.basename(program) in STAGES:
            evidence.words += words
            others = [word for word in words if "/proc/self/" not in word and not word.endswith(self.source)]
            evidence.add_programs(" ".join([on_path(program, self._env["PATH"]), *others]), [self.output])
            evidence.add_programs(f"{self._env.get('NVVMIR_LIBRARY_DIR')}/libdevice.10.bc", ())
        else:
            raise Unshareable("it does more than compile one CUDA file")

    def _examine_host_compile(self, host: str, arguments: List[read.Argument], evidence: Evidence) -> None:
        evidence.words += [it for it in arguments if it.flag not in ("-I", "-isystem", "-iquote")]
        late = read.Argument(f"{SCRATCH}/late.cc")
        with open(late.flag, "w") as file:
            file.write(LATE_HEADERS)
        arguments = [late if it.is_input else it for it in arguments]
        evidence.add_driver(host, read.shaping_the_code(arguments), self.output, is_clang=False)
        words = [host, "-E", *read.words_of(arguments, without=("-c", "-o")), "-o", f"{SCRATCH}/late.ii"]
        self._preprocess(" ".join(map(shlex.quote, words)), evidence)
        if any(it.flag.startswith("-gsplit-dwarf") for it in arguments):
            self.outputs.append(os.path.splitext(self.output)[0] + ".dwo")

    def _preprocess(self, step: str, evidence: Evidence) -> bytes:
        done = run(["/bin/sh", "-c", step], self._env)
        if done.status:
            raise Unshareable("its preprocessor failed")
        with open(_value(step, "-o"), "rb") as file:
            evidence.add_pass(file.read(), self._said + done.stderr)
        return done.stderr


def _check_host(words: Sequence[str]) -> List[read.Argument]:
    arguments = list(read.read_arguments(words))
    reason = read.why_not_covered([it for it in arguments if it.flag != "-E"])
    if reason or any(it.flag in read.FOR_THE_DEPENDENCY_FILE for it in arguments):
        raise Unshareable(reason or "its host compiler writes a dependency file")
    return arguments


def _value(step: str, flag: str) -> str:
    found = re.search(rf' {flag}[ =](?:"([^"]*)"|(\S+))', step)
    return found[1] or found[2] if found else ""
