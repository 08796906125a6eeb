"""Which programs a cell's steps are sure to run, and whether those will be on their PATH.

Only plain commands are read, and reading stops at the first thing that could change what follows.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from farm.agent.protocol.host import FIND_ABSENT, ProgramQuery
from farm.config.tools import Toolchain
from farm.errors import BadInput
from farm.matrix.cell import Build, Cell
from farm.nodes.node import Node
from farm.preflight.problem import Problem

GIVEN = ("bazel", "python", "python3")
"""farm puts these on every job's PATH."""
BROUGHT = {
    "python": r"python.*|pip.*|wheel",
    "cuda": r"nv.*|cu[^r].*|ptxas|fatbinary|bin2c|compute-sanitizer|ncu.*|nsys.*|trtexec",
    "gcc": r".*-linux-gnu-.*|g?cc|[cg]\+\+.*|cpp|g?ld.*|gcc-.*|gcov.*|gprof.*|lto-dump|a[rs]|nm|dwp"
    r"|obj(copy|dump)|ranlib|readelf|size|strings|strip|addr2line|elfedit",
}
"""The programs that come with each tool."""
WITH_THE_WHEELS = "It may come with the wheels that are tried."
INSTALLS = re.compile(
    r"\b(pip3?|uv|apt|conda|mamba|micromamba|dnf|yum|npm|cargo|go|c?make|ninja|setup\.py)\b.{0,40}\binstall\b"
    r"|\b(cp|ln|mv|tar|unzip|install)\s.*(/bin\b|/usr\b|dirname|_HOME|_BIN)"
)
_SUBSTITUTION = r"""\$\{[^{}'"`]*\}|\$\([^()'"`\#]*\)"""
_OPAQUE = re.compile(
    rf"""(?P<blank>\\\n|(?<![^\s;&|])\#[^\n]*)
    | \\. | '[^']*' | "(?:{_SUBSTITUTION}|\\.|\$(?![({{])|[^"\\$`])*" | {_SUBSTITUTION} | [<>]& | >\|
    | (?P<hard>(?:<<|[()`'"]).*)""",
    re.VERBOSE | re.DOTALL,
)
_UNREAD = "\0"
_TURNS = re.compile(
    r"if|for|while|until|case|function|select|[{!.]|\[\[|source|command|eval|exec|exit|return|trap|alias|hash|shopt"
)
"""Commands after which the rest may not run, or a name may mean something else."""
_NAME = re.compile(r"[A-Za-z_][\w.+-]*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Use:
    """A program that one of a cell's steps runs."""

    program: str
    step: str
    doubt: str = ""
    """Why the cell could pass although the program is missing now."""


def uses_of(build: Build, read: Callable[[str], str]) -> list[Use]:
    """`read` gives the text of a file in the workspace, or nothing."""
    uses: list[Use] = []
    so_far = ""
    for step in (*build.configure, *build.steps, *build.package, *filter(None, [build.smoke])):
        called = (read(word) for word in dict.fromkeys(re.findall(r"[\w./-]+", step.script)))
        so_far = "\n".join([so_far, step.script, *called])
        if "PATH" in build.env or "PATH" in step.env:
            continue
        commands = [command for command in commands_in(step.script) if command.program not in GIVEN]
        for command in commands:
            name = command.program
            runs = [*(it.program for it in uses if it.step != step.name), *(it.program for it in commands)]
            doubt = ""
            if step is build.smoke:
                doubt = WITH_THE_WHEELS
            elif not command.fatal:
                doubt = "The step may go on without it."
            elif INSTALLS.search(so_far) or _mentions(name, so_far) > runs.count(name):
                doubt = "A step may install it first."
            uses.append(Use(program=name, step=step.name, doubt=doubt))
    return list(dict.fromkeys(uses))


def absent(node: Node, names: Collection[str], toolchain: Toolchain | None = None) -> set[str]:
    """Without a toolchain, only the system's folders are searched."""
    if not names:
        return set()
    path = list(toolchain.path) if toolchain else []
    if toolchain and (python := toolchain.variables.get("python.bin")):
        path.insert(0, python.rpartition("/")[0])
    node = node.within(toolchain.entrance) if toolchain else node
    return set(node.call(FIND_ABSENT, ProgramQuery(sorted(names), path)))


def judge_installed(cell: Cell, missing: Sequence[Use]) -> Iterator[Problem]:
    """For programs that are not there although all of the cell's tools are."""
    for use in missing:
        yield _problem(cell, use, use.doubt, settled=True)


def judge_uninstalled(cell: Cell, missing: Sequence[Use]) -> Iterator[Problem]:
    """For programs that the system lacks, while some of the cell's tools are still to come."""
    needs = cell.needs
    packages = [*needs.programs, *needs.packages, *needs.packages_no_deps]
    tools = {"python": needs.python, "cuda": needs.cuda, "gcc": needs.gcc or needs.cuda}
    expected = "|".join([*(BROUGHT[tool] for tool, want in tools.items() if want), "(?!)"])
    named = {re.split(r"[^\w.-]", package)[0].lower() for package in packages}
    own_folders = any((want.source or "").startswith("/") for want in (needs.gcc, needs.cuda) if want)
    may_bring_any = packages or cell.after or needs.clang or own_folders
    for use in missing:
        if use.program in named or re.fullmatch(expected, use.program):
            continue
        if may_bring_any:
            yield _problem(cell, use, "It may come with a tool that is not installed yet.", settled=False)
        else:
            yield _problem(cell, use, use.doubt, settled=True)


def _problem(cell: Cell, use: Use, doubt: str, *, settled: bool) -> Problem:
    cause = f"the step `{use.step}` runs `{use.program}`, which is not on the build's PATH"
    remedy = "Add its conda-forge package to `toolchain.programs`, or install it in /usr/bin."
    error = BadInput(cause, remedy=f"{doubt} {remedy}".strip())
    return Problem(
        check="program",
        error=error,
        fatal=not doubt,
        settled=settled and doubt != WITH_THE_WHEELS,
        cells=(cell.id,),
    )


def _mentions(name: str, text: str) -> int:
    return len(re.findall(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


@dataclass(frozen=True)
class Command:
    """A program that a script is sure to run."""

    program: str
    fatal: bool
    """Whether the script fails if the program is missing. `sh -e` overlooks the first of `a | b`."""


def commands_in(script: str) -> Iterator[Command]:
    """Those that are looked up on PATH, or are built into the shell."""
    if re.search(r"\bPATH\b", script):
        return
    text = _OPAQUE.sub(lambda it: " " if it["blank"] else _UNREAD if it["hard"] else "$", script)
    lines = [line for line in re.split(r"[;\n]", re.sub(r"(&&|\|)\s+", r"\1 ", text)) if line.strip()]
    for number, line in enumerate(lines, 1):
        names = [_first_word(command) for command in re.split(r"[&|]+", line)]
        if _UNREAD in line or any(map(_TURNS.fullmatch, names)) or re.search(r"\bset\b.*[+$]", line):
            return
        if re.search(r"\|\||(?<!&)&(?!&)", line):  # It has a fallback, or runs in the background.
            continue
        chain = [_first_word(pipeline.rpartition("|")[2]) for pipeline in line.split("&&")]
        deciding = chain if len(chain) == 1 or number == len(lines) else []
        yield from (Command(name, name in deciding) for name in names if _NAME.fullmatch(name))


def _first_word(command: str) -> str:
    return next((word for word in command.split() if not re.match(r"\w+=", word)), "")
