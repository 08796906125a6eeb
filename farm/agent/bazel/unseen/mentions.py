"""What a build file, a script or a setting names. Pure.

No text is run or parsed in earnest, so this errs towards finding too much, which costs only cache hits.
"""

import enum
import os
import re
from typing import Iterator, NamedTuple, Sequence, Set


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


WORD = re.compile(r"""[^\s"'`,;:|&<>=()\[\]\\]+|(?<=["'])(?=(/[^"'\n]* [^"'\n]*)["'])""")
JOINED = re.compile(r"(-[ILBT]|-isystem|-iquote|-idirafter|-include|@|-(?=/))?(.*?)\}?", re.DOTALL)
BEFORE = [
    (Intent.WRITTEN, r">|\b(tee|touch|mkdir|flock|rm)( -\w+)*| -o"),
    (Intent.SEARCHED, r"-[LB]|-rpath(-link)?|(\b|LIBRARY_|COMPILER_)PATH=(\S*:)?"),
    (
        Intent.READ,
        r"-[IT]|-i(system|quote|dirafter|nclude|macros|sysroot)|-(sysroot|specs|config|options-file|script)"
        r"|-fplugin|-f[\w-]*(profile|list)[\w-]*|#\s*include|\.incbin|(CPATH|INCLUDE\w*)=(\S*:)?|(?<!<)<|@"
        r"|(?<![\w.-])(cat|cp|source|\.|sh|bash|perl|python[\d.]*)( -\w+)*(?=\s)|"
        r"""(?<=["'])cat|\.(read|symlink)\(""",
    ),
]
USES = [(use, re.compile(rf"""(?:{before})[\s"'\\,=<]*\Z""")) for use, before in BEFORE]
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
    return Mentions(list(dict.fromkeys(_paths(text, plain))), sorted(commands), bool(NATIVE.search(text)))


def in_setting(name: str, value: str) -> Mentions:
    """The value as a whole may be a path with spaces, or a list of them."""
    found = in_text(f"{name}={value}", Intent.SET)
    whole = (JOINED.fullmatch(it) for it in value.split(":") if re.search(r"[\s,()=]", it))
    paths = [Mention(it[2], _use(f"{name}={it[1] or ''}", Intent.SET)) for it in whole if it and it[2]]
    is_program = name.isupper() or name in ("--run_under", "--compiler")  # `--define=color=red` names none.
    return Mentions([*found.paths, *paths], value.split() if is_program else [], found.native)


def declared_in(text: str) -> Set[str]:
    """The names of the files that a build file tells Bazel of, and that are in Bazel's own keys."""
    return {os.path.basename(it[0]) for it in WORD.finditer(" ".join(DECLARATION.findall(text)))}


def are_targets(text: str) -> bool:
    return bool(text.split()) and all(map(TARGET.fullmatch, text.split()))


def essence(script: str) -> str:
    """A script without its comments, its layout and its Bazel targets, none of which shapes an action."""
    lines = TARGET.sub("", COMMENT.sub("", script).replace("\\\n", " ")).splitlines()
    return "\n".join(" ".join(line.split()) for line in lines if line.strip())


def _paths(text: str, plain: Intent) -> Iterator[Mention]:
    for word in WORD.finditer(text):
        joined = JOINED.fullmatch(word[0] or word[1])
        assert joined
        option, path = joined[1] or "", joined[2]
        if not path or path.startswith(("//", "-")):
            continue
        start = max(0, word.start() - (400 if path[0] in "/$~" else 32))
        is_plain = not (option or re.search(r"[/.$]", path) or text[word.start() - 1 : word.start()] == " ")
        yield Mention(path, plain if is_plain else _use(text[start : word.start()] + option, plain))


def _use(before: str, plain: Intent) -> Intent:
    return next((use for use, pattern in USES if pattern.search(before)), plain)
