"""Which programs a script for `sh -e` is sure to run. Pure.

Only plain commands are read, and reading stops at the first thing that could change what follows.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Command:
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
