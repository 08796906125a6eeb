"""What a build file, a script or a setting names. Pure.

No text is run or parsed in earnest, so this errs towards finding too much, which costs only cache hits.
"""

import enum
import itertools
import os
import re
from typing import Dict, Iterator, NamedTuple, Optional, Sequence, Set, Tuple


class Intent(enum.Enum):
    """What the words before a path say of it."""

    NAMED = "named"
    SET = "set"
    """It is in the value of a variable or a flag."""
    READ = "read"
    SEARCHED = "searched"
    """A folder of programs or libraries, whose subfolders do not matter."""
    WRITTEN = "written"


class Mention(NamedTuple):
    """A word that may be a path. It may be relative, and hold variables."""

    path: str
    use: Intent


class Mentions(NamedTuple):
    """All that one text names."""

    paths: Sequence[Mention] = ()
    commands: Sequence[str] = ()
    """Words that stand where a shell would look for a program."""
    native: bool = False
    """It asks for code that suits the CPU that compiles it."""


WORD = re.compile(r"""[^\s\0"'`,;:|&<>=()\[\]\\]+""")
QUOTED_PATH = re.compile(r"""(?<=["'])(?:-[ILB])?/[^"'\n\0 ]* [^"'\n\0\\]{1,200}(?=\\?["'])""")
JOINED = re.compile(r"(-[ILBT]|-isystem|-iquote|-idirafter|-include|@|-(?=/))?(.*?)\}?", re.DOTALL)
LEAD = re.compile(
    r"(?=[-<>.#A-Zbcfmprst])(?:"  # Which spares most places the rest.
    r"(?P<WRITTEN>>+|(?:\b(?:tee|touch|mkdir|flock|rm)(?: -\w+)*|(?<= )-o)(?=\s))"
    r"|(?P<SEARCHED>-(?:[LB]|rpath(?:-link)?)(?![\w./$-])|(?:\b|LIBRARY_|COMPILER_)PATH=)"
    r"|(?P<READ>-(?:[IT]|i(?:system|quote|dirafter|nclude|macros|sysroot)|sysroot|specs|config|options-file"
    r"|script|fplugin|f[\w-]*(?:profile|list)[\w-]*)(?![\w./$-])|#\s*include|\.incbin|(?:CPATH|INCLUDE\w*)="
    r"""|(?<!<)<(?!<)|\.(?:read|symlink)\(|(?<=["'])cat\b"""
    r"|(?<![\w.-])(?:cat|cp|source|\.|sh|bash|perl|python[\d.]*)(?: -\w+)*(?=\s))"
    r""")(?=[\s"'\\,=<]*(?P<paths>[^\s\0"'`,;|&<>=()\[\]\\]+)(?P<more> [^"'\n\0\\]{1,200}(?=\\?["']|\Z))?)"""
)
"""The words that tell what is done with the path after them, or with a list of paths."""
MORE_TO_CAT = re.compile(r"""\bcat ((?:[^\n;|&<>`"'\\]|\\?["'](?=[$/])[^"'\n]*["'])*)""")
COMMAND = re.compile(
    r"""(?:^|["'`|;&]|\$\(|\\n|\b(?:exec|env|xargs|then|do|else) )[ \t]*"""
    r"""(?:\w+=\S* +)*([\w.+-]+)(?= +[^\s=]|\))"""
    r"""|(?:executable *= *|which\(|\(\[)\s*["']([\w.+-]+)["']|\b(?:cmd|command) *= *["']([\w.+-]+)""",
    re.MULTILINE,
)
NATIVE = re.compile(r"-m(arch|tune|cpu)[= ]native|-xHost|target-cpu=native|-arch[= ]native")
COMMENT = re.compile(r"^[ \t]*#(?!!|\s*include).*", re.MULTILINE)
OWN_FOLDER = re.compile(r"""\$\(dirname (?:[^()]|\([^()]*\))*\)|`dirname [^`]*`|\$\{\w+%/\*\}""")
DECLARATION = re.compile(
    r"""\b(?:name|srcs?|(?:textual_)?hdrs|data|tools|deps|outs?|main)\s*=\s*(?:\[[^]]*\]|"[^"]*"|'[^']*')"""
    r"|(?:\$\((?:location|execpath|rootpath)s? |\b(?:load|Label|exports_files|declare_\w+)\()[^)]*"
    r"""|["'](?:@[\w.~+-]*)?(?://[\w./+-]*)?:[\w./+-]+["']"""
)
TARGET = re.compile(r"""(?<![^\s"'=(])-?(?:(?:@+[\w.~+-]*)?//[\w./:+*-]+|:\w[\w./+-]*)""")


def in_text(text: str, plain: Intent = Intent.NAMED) -> Mentions:
    """`plain` is the use of a word with nothing telling before it."""
    text = COMMENT.sub("", text).replace("/proc/self/cwd/", "").replace("@-", " -")
    text = OWN_FOLDER.sub("$0", text)
    text = re.sub(r"""\$+[{(](\w+)[})]|\$+(\w+)(?:["'](?=/))?""", lambda it: f"${it[1] or it[2]}", text)
    commands = {"".join(groups) for groups in COMMAND.findall(text)}
    return Mentions(list(_paths(text, plain)), sorted(commands), bool(NATIVE.search(text)))


def in_setting(name: str, value: str) -> Mentions:
    """The value as a whole may be a path with spaces, or a list of them."""
    found = in_text(f"{name}={value}", Intent.SET)
    lead = LEAD.search(f"{name}=/")
    whole = (it for it in value.split(":") if re.search(r"[\s,()=]", it))
    paths = list(filter(None, (_mention(it, _intent(lead) if lead else Intent.SET) for it in whole)))
    is_program = name.isupper() or name in ("--run_under", "--compiler")  # `--define=color=red` names none.
    return Mentions([*found.paths, *paths], value.split() if is_program else [], found.native)


def declared_in(text: str) -> Set[str]:
    """The names of the files that a build file tells Bazel of, and that are in Bazel's own keys."""
    return {os.path.basename(it) for it in WORD.findall(" ".join(DECLARATION.findall(text)))}


def are_targets(text: str) -> bool:
    return bool(text.split()) and all(map(TARGET.fullmatch, text.split()))


def essence(script: str) -> str:
    """A script without its comments, its layout and its Bazel targets, none of which shapes an action."""
    lines = TARGET.sub("", COMMENT.sub("", script).replace("\\\n", " ")).splitlines()
    return "\n".join(" ".join(line.split()) for line in lines if line.strip())


def _paths(text: str, plain: Intent) -> Iterator[Mention]:
    told: Dict[Tuple[str, Intent], None] = {}
    for lead in LEAD.finditer(text):
        words = [*lead["paths"].split(":"), *([lead["paths"] + lead["more"]] if lead["more"] else [])]
        told.update({(word, _intent(lead)): None for word in words})
    for files in MORE_TO_CAT.findall(text):
        told.update({(word, Intent.READ): None for word in WORD.findall(files)})
    others = {*WORD.findall(text), *QUOTED_PATH.findall(text)} - {word for word, _ in told}
    return filter(None, itertools.starmap(_mention, [*told, *((word, plain) for word in sorted(others))]))


def _intent(lead: "re.Match[str]") -> Intent:
    return Intent[next(name for name in ("WRITTEN", "SEARCHED", "READ") if lead[name])]


def _mention(word: str, intent: Intent) -> Optional[Mention]:
    """An option that is joined to its path tells the intent itself."""
    joined = JOINED.fullmatch(word)
    assert joined
    option, path = joined.groups("-")
    if not path or path.startswith(("//", "-")):
        return None
    return Mention(
        path, intent if option == "-" else Intent.SEARCHED if option in ("-L", "-B") else Intent.READ
    )
