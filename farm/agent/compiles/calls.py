"""One call of a compiler: what it reads, what it writes, and running it."""

import codecs
import hashlib
import os
import re
import subprocess
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Set, Tuple

from farm.agent.compiles import arguments as read
from farm.agent.compiles.arguments import Argument

FILE_ENTERED = re.compile(rb'\n# \d+ "(.*)" 1[ \d]*$', re.MULTILINE)
READS_AT_ASSEMBLY = re.compile(
    rb'\.~i~n~c~(?:b~i~n|l~u~d~e~(?:(?:\s|\\[tn])~)*\\")'.replace(b"~", rb'(?:"\s*")*'), re.IGNORECASE
)
"""`.incbin` or `.include "`. At each `~` one string may end and the next begin, which C joins."""
DIFFERS_BY_CALL = re.compile(
    r'"?-(cuid|f\w+-compilation-dir)=\S*|[^\s"=,]*-[0-9a-f]{6}[./][^\s",]*|^(LIBRARY|COMPILER)_PATH=.*', re.M
)
"""In what a driver says it would run: temporary files, the working folder, and what only a link uses."""
LOCALE = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES")
WRITE_MORE = ("DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "GCC_COMPARE_DEBUG", "CC_PRINT_HEADERS")
ANY_EXECROOT = "/proc/self/cwd"


class Unshareable(Exception):
    """No key can cover this compile. The message says why, as a clause."""


class Ran(NamedTuple):
    """How a program ended, and what it printed."""

    status: int
    stdout: bytes = b""
    stderr: bytes = b""


def run(argv: Sequence[str], env: Optional[Dict[str, str]] = None, program: Optional[str] = None) -> Ran:
    """Descriptors stay open, since make passes its job server in some."""
    pipe = subprocess.PIPE
    done = subprocess.run(argv, executable=program, env=env, stdout=pipe, stderr=pipe, close_fds=False)
    return Ran(done.returncode if done.returncode >= 0 else 128 - done.returncode, done.stdout, done.stderr)


def in_execroot() -> bool:
    """Bazel's actions run in a folder whose path differs for each sandbox, and means nothing afterwards."""
    return os.path.basename(os.path.dirname(os.getcwd())) == "execroot"


class Evidence:
    """Gathers all that a compile depends on."""

    def __init__(self, source: str) -> None:
        self.words: List[object] = [os.environ.get(name) for name in LOCALE]
        self.programs: Set[str] = set()
        self._files = {os.fsencode(source)}
        self._texts = hashlib.sha256()
        self._stamps: List[Optional[Tuple[int, ...]]] = []

    def add_pass(self, text: bytes, warnings: bytes) -> None:
        """One run of the preprocessor. Its text shows which headers were found, and which were not."""
        if READS_AT_ASSEMBLY.search(text):
            raise Unshareable("its assembly reads another file")
        if b"#pragma GCC pch_preprocess" in text:
            raise Unshareable("it uses a precompiled header")
        self._texts.update(b"%d %d %s" % (len(text), len(warnings), warnings))
        self._texts.update(text)
        self._files.update(codecs.escape_decode(name)[0] for name in set(FILE_ENTERED.findall(text)))

    def add_programs(self, text: str, without: Iterable[str]) -> None:
        """Every file that some command lines name: their programs, and what those are told to load."""
        named = set(re.findall(r"""[^\s"'=,]+""", text)).difference(without)
        self.programs.update(os.path.realpath(name) for name in named if os.path.isfile(name))

    def add_driver(self, driver: str, arguments: Sequence[Argument], output: str, is_clang: bool) -> None:
        """Asks gcc or clang what it would run, which shows its specs, its settings and `-march=native`."""
        words = read.words_of(arguments, without=("-c", "-o"))
        plan = run([driver, "-###", *(["-c", "-o", output] if is_clang else ["-E"]), *words])
        if plan.status:
            raise Unshareable("its compiler does not say what it would run")
        text = os.fsdecode(plan.stderr)
        if "clang version" in text and not is_clang:
            return self.add_driver(driver, arguments, output, is_clang=True)
        if not is_clang:
            assembler = os.fsdecode(run([driver, *words, "-E", "-print-prog-name=as"]).stdout).strip()
            self.add_programs(" ".join(on_path(it) for it in (assembler, "objcopy")), ())
        elif "-include-pch" in text:
            raise Unshareable("it uses a precompiled header")
        self.words.append(DIFFERS_BY_CALL.sub("", text))
        self.add_programs(
            f"{on_path(driver)} {text}", [output, *(it.flag for it in arguments if it.is_input)]
        )
        if any(re.fullmatch(r"-g(?!0).*", it.flag) for it in arguments):
            self.words.append(os.environ["PWD"])
        return None

    def hash_sources(self) -> str:
        """The files themselves count too: comments and columns reach warnings and debug information."""
        self._stamps = self._stamp()
        for name, stamp in zip(sorted(self._files), self._stamps):
            if stamp:
                with open(name, "rb", buffering=0) as file:
                    self._texts.update(hashlib.sha256(file.read()).digest())
        return self._texts.hexdigest()

    def has_changed(self) -> bool:
        return self._stamp() != self._stamps

    def _stamp(self) -> List[Optional[Tuple[int, ...]]]:
        found = (os.stat(name) if os.path.isfile(name) else None for name in sorted(self._files))
        return [it and (it.st_ino, it.st_size, it.st_mtime_ns) for it in found]


def on_path(program: str, path: Optional[str] = None) -> str:
    folders = [""] if "/" in program else (path or os.environ.get("PATH", "")).split(":")
    return next(filter(os.path.isfile, (os.path.join(folder, program) for folder in folders)), program)


class CompilerCall:
    """A call of gcc or clang."""

    def __init__(self, tool: str, program: str, argv: Sequence[str]) -> None:
        self.tool, self.program, self.argv = tool, program, argv
        self._arguments = list(read.read_arguments(_expanded(argv[1:])))
        self._inputs = [it.flag for it in self._arguments if it.is_input]
        flags = [it.flag for it in self._arguments]
        self.is_light = not self._inputs or any(map(read.ONLY_ASKS.fullmatch, flags))
        """It needs no slot."""
        self.source = "".join(self._inputs[:1]) if "-c" in flags else ""
        self.output = read.value_of(self._arguments, "-o")
        self.outputs = [self.output]
        """The files that a hit must bring. The dependency file is the preprocessor's work, and is not one."""
        if any(flag.startswith("-gsplit-dwarf") for flag in flags):
            self.outputs.append(os.path.splitext(self.output)[0] + ".dwo")

    def examine(self, evidence: Evidence) -> None:
        arguments, language = self._arguments, read.language_of(self._arguments)
        if len(self._inputs) > 1 or not language or not self.output:
            raise Unshareable("it does not compile one C, C++ or CUDA file to a named object")
        reason = read.why_not_covered(arguments)
        if reason or any(name in os.environ for name in WRITE_MORE):
            raise Unshareable(reason or "a variable makes it write more files")
        evidence.words += read.shaping_the_code(arguments)
        evidence.add_driver(self.program, read.shaping_the_code(arguments), self.output, self.tool == "clang")
        options = ["-E", *read.words_of(arguments, without=("-c", "-o")), *self._dependency_options()]
        passes = ["-fpch-preprocess"] if language != "cuda" else ["--cuda-device-only", "--cuda-host-only"]
        for option in passes:
            done = run([self.program, *options, option])
            if done.status:
                raise Unshareable("its preprocessor failed")
            evidence.add_pass(done.stdout, done.stderr)

    def run(self) -> Ran:
        return run(self.argv, program=self.program)

    def close(self) -> None:
        pass

    def _dependency_options(self) -> List[str]:
        """The names that the driver would take from `-o`."""
        flags = {it.flag for it in self._arguments}
        if not flags & {"-MD", "-MMD"}:
            return []
        options = [] if "-MF" in flags else ["-MF", os.path.splitext(self.output)[0] + ".d"]
        return options + ([] if flags & {"-MT", "-MQ"} else ["-MQ", self.output])


def _expanded(words: Sequence[str], depth: int = 0) -> List[str]:
    expanded = []
    for word in words:
        if word.startswith("@") and os.path.isfile(word[1:]) and depth < 10:
            with open(word[1:], "rb") as file:
                expanded += _expanded(read.split_response_file(os.fsdecode(file.read())), depth + 1)
        else:
            expanded.append(word)
    return expanded
