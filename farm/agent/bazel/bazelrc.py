"""Reads rc files as Bazel does, and writes copies of them with some options changed."""

import os
import re
from typing import (
    Callable,
    Dict,
    Iterable,
    Iterator,
    List,
    Mapping,
    NamedTuple,
    Optional,
    Sequence,
    Set,
    Tuple,
)

from farm.system import files

ENV_FLAGS = ("--repo_env", "--action_env", "--host_action_env")
# The same for every command, so that `bazel info` and `bazel test` find the output base of `bazel build`.
COMMANDS = ("always", "common", "build", "test", "run", "coverage")
SYSTEM_RC = "/etc/bazel.bazelrc"

# Bazel forgives an open quote, and a backslash escapes inside either kind.
_WORD = re.compile(r"""#.*|(?:\\.?|"(?:\\.?|[^"\\])*"?|'(?:\\.?|[^'\\])*'?|[^\s"'#\\])+""")
_QUOTED = re.compile(r"""\\(.?)|"((?:\\.?|[^"\\])*)"?|'((?:\\.?|[^'\\])*)'?""")


class Option(NamedTuple):
    """A flag with its value, or any other word of a command line."""

    flag: str
    value: Optional[str]

    @property
    def word(self) -> str:
        return self.flag if self.value is None else f"{self.flag}={self.value}"


class RcFiles:
    """Some rc files, and all that they import. One that cannot be read is left for Bazel to report."""

    def __init__(self, workspace: str, paths: Sequence[str]) -> None:
        self._workspace = workspace
        self._lines: Dict[str, List[List[str]]] = {}
        self._sections: Dict[str, List[str]] = {}
        self.paths = list(paths)
        for path in paths:
            self._read(path, set())

    @property
    def files_read(self) -> List[str]:
        return [os.path.realpath(path) for path in self._lines]

    def in_force(self, flags: Sequence[str]) -> List[Option]:
        """The options of a build with these `flags`, in order, with every `--config` expanded."""
        # Bazel expands the `linux` config only on request. Taking it always can only split the cache.
        return list(self._expand([*self._section(""), "--config=linux", *flags], set()))

    def rewrite(self, change: Callable[[Option], Optional[Option]], folder: str) -> List[str]:
        """`paths`, with a copy in `folder` for each file in which `change` alters or drops an option."""
        copies: Dict[str, str] = {}

        def rewritten(path: str) -> str:
            if path in self._lines and path not in copies:
                copies[path] = path  # For an import that loops.
                lines = [rewritten_line(words) for words in self._lines[path]]
                if lines != self._lines[path]:
                    name = f"{list(self._lines).index(path)}-{os.path.basename(path)}"
                    copies[path] = os.path.join(folder, name)
                    files.write_text(copies[path], "".join(map(rc_line, lines)))
            return copies.get(path, path)

        def rewritten_line(words: List[str]) -> List[str]:
            imported = self._imported(words)
            if imported:
                return words if rewritten(imported) == imported else [*words[:-1], copies[imported]]
            before = list(options_in(words[1:]))
            after = [option for option in map(change, before) if option]
            if after == before:
                return words
            # A config with no option left would no longer be defined.
            filler = [] if after or ":" not in words[0] else ["--noannounce_rc"]
            return [words[0], *(option.word for option in after), *filler]

        return [rewritten(path) for path in self.paths]

    def _read(self, path: str, reading: Set[str]) -> None:
        if path in reading or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return
        with open(path, "rb") as file:
            text = re.sub(r"\\\r?\n", "", os.fsdecode(file.read()))
        self._lines[path] = list(filter(None, map(_words, text.split("\n"))))
        for words in self._lines[path]:
            imported = self._imported(words)
            if imported:
                self._read(imported, reading | {path})
            else:
                self._sections.setdefault(words[0], []).extend(words[1:])

    def _imported(self, words: List[str]) -> Optional[str]:
        if words[0] != "import" and not words[0].startswith("try-import"):
            return None
        return os.path.join(self._workspace, words[-1].replace("%workspace%", self._workspace))

    def _section(self, config: str) -> List[str]:
        names = [f"{command}:{config}" if config else command for command in COMMANDS]
        return [word for name in names for word in self._sections.get(name, ())]

    def _expand(self, words: Sequence[str], open_configs: Set[str]) -> Iterator[Option]:
        for option in options_in(words):
            if option.flag != "--config":
                yield option
            elif option.value and option.value not in open_configs:
                yield from self._expand(self._section(option.value), open_configs | {option.value})


def options_in(words: Sequence[str]) -> Iterator[Option]:
    """Joins each long option to a value that follows it as a word of its own. Other words stand alone."""
    left = list(reversed(words))
    while left:
        word = left.pop()
        flag, assigns, value = word.partition("=")
        if not word.startswith("--"):
            yield Option(word, None)
        elif assigns:
            yield Option(flag, value)
        else:
            has_value = left and (
                flag.endswith(("opt", "_arg", "_args")) or not re.match(r"-|//|@|:", left[-1])
            )
            yield Option(flag, left.pop() if has_value else None)


def env_settings(options: Iterable[Option], env: Mapping[str, str]) -> Dict[Tuple[str, str], List[str]]:
    """The variables that `options` hand to repository rules and actions, by flag and name.

    Each variable has all the values that it is given, since which one wins depends on the command.
    """
    settings: Dict[Tuple[str, str], List[str]] = {}
    for flag, value in options:
        if value and flag in ENV_FLAGS:
            name, assigns, assigned = value.partition("=")
            settings.setdefault((flag, name or assigned), []).append(
                assigned if assigns else env.get(name, "")
            )
    return settings


def rc_line(words: Sequence[str]) -> str:
    return " ".join('"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"' for word in words) + "\n"


def _words(line: str) -> List[str]:
    words = (_QUOTED.sub(_unquote, word) for word in _WORD.findall(line) if not word.startswith("#"))
    return [word for word in words if word]


def _unquote(match: "re.Match[str]") -> str:
    escaped, double, single = match.groups()
    return escaped or re.sub(r"\\(.?)", r"\1", double or single or "")
