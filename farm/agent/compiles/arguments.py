"""Reads a command line of gcc or clang, and knows which options a key can cover. Pure."""

import os
import re
from typing import Iterator, List, NamedTuple, Sequence

LANGUAGES = {
    ".c": "c",
    ".cu": "cuda",
    **dict.fromkeys([".cc", ".cp", ".cxx", ".cpp", ".CPP", ".c++", ".C"], "c++"),
}
TAKES_VALUE = re.compile(
    r"-[oxIDUBLlTuz]|-M[FTQJ]|-i(nclude|macros|system|quote|dirafter|sysroot|prefix|withprefix\w*|nclude-pch)"
    r"|--(sysroot|param)|-(target|mllvm|resource-dir|aux-info|dump(base|dir)|wrapper)|-X[\w-]+"
)
JOINED = re.compile(r"(-[oxIDUB]|-M[FTQ]|-i(?:system|quote|dirafter))(.+)", re.DOTALL)
ONLY_ASKS = re.compile(r"-(E|M|MM|###|-help.*|-version|-?print-.*|dump\w*(version|machine|specs))?")
"""With one of these the compiler does little, or reads its source from stdin."""
FOR_THE_PREPROCESSOR = ("-D", "-U", "-I", "-isystem", "-iquote", "-idirafter")
"""All that these change shows in the preprocessed text, unless debug information lists macros."""
LISTS_MACROS = re.compile(r"-g(gdb|dwarf)?3|-fdebug-macro|-[fg]record-(command-line|gcc-switches)")
FOR_THE_DEPENDENCY_FILE = ("-MD", "-MMD", "-MP", "-MF", "-MT", "-MQ")

UNDERSTOOD = re.compile(
    r"-[DUIBLlOgfmxoc].*|-i(nclude|macros|system|quote|dirafter|sysroot)|-M(M?D|[PFTQ])|-w|-W(?![ap],).*"
    r"|-Wa,(--noexecstack|-m[\w=+.-]+)|-Wp,-[DU][^,]*|--?(std|stdlib|sysroot|param|target|gcc-toolchain).*"
    r"|-(pthread|pipe|ansi|pedantic.*|nostd.*|no-canonical-prefixes|Qunused-arguments|rdynamic|pie|static.*)"
    r"|--(no-)?(cuda|offload)-(gpu-arch|arch|path|include-ptx|feature|compress|noopt-device-debug).*"
    r"|-no(cuda|gpu)(inc|lib)|-Xcuda-(ptxas|fatbinary)(=.*)?|-resource-dir.*",
    re.DOTALL,
)
READS_OR_WRITES_MORE = re.compile(
    r"-f(?!no-).*(profile|coverage|plugin|dump|module|pch|-report|-time-|-trace).*"
    r"|-f(branch-prob|stack-usage|callgraph|opt-info|save-opt|optimization-record|syntax-only|preprocessed"
    r"|directives-only|deps|diagnostics-(format|add-output|set-output)|thin|embed|compare-debug|time-).*"
    r"|-(gen-|module-|object-file|opt-record|load|mllvm).*"
)
PASSES_ON = ("-Xclang", "-Xarch_host", "-Xarch_device")


class Argument(NamedTuple):
    """An option, with the value that some take, or else an input file."""

    flag: str
    value: str = ""

    @property
    def words(self) -> List[str]:
        return [self.flag, self.value] if TAKES_VALUE.fullmatch(self.flag) else [self.flag]

    @property
    def is_input(self) -> bool:
        return not self.flag.startswith("-")


def read_arguments(words: Sequence[str]) -> Iterator[Argument]:
    left = iter(words)
    for word in left:
        joined = JOINED.fullmatch(word)
        if TAKES_VALUE.fullmatch(word):
            yield Argument(word, next(left, ""))
        else:
            yield Argument(*joined.groups()) if joined else Argument(word)


def split_response_file(text: str) -> List[str]:
    """As gcc does: a backslash escapes inside either kind of quotes."""
    words = re.findall(r"""(?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s"'\\])+""", text, re.DOTALL)
    piece = re.compile(r"""\\(.)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""", re.DOTALL)
    return [
        piece.sub(lambda it: it[1] or re.sub(r"(?s)\\(.)", r"\1", it[2] or it[3] or ""), w) for w in words
    ]


def value_of(arguments: Sequence[Argument], flag: str) -> str:
    """The last one wins."""
    return {it.flag: it.value for it in arguments}.get(flag, "")


def language_of(arguments: Sequence[Argument]) -> str:
    """Of the first input. Empty for those that are not preprocessed as C is, such as assembly."""
    named = "none"
    for argument in arguments:
        if argument.is_input:
            language = LANGUAGES.get(os.path.splitext(argument.flag)[1]) if named == "none" else named
            return language if language in LANGUAGES.values() else ""  # type: ignore[return-value]
        named = argument.value if argument.flag == "-x" else named
    return ""


def why_not_covered(arguments: Sequence[Argument]) -> str:
    """Only options that are known to read and write nothing else are shared."""
    for flag, value in (it for it in arguments if not it.is_input):
        name = (value if flag in PASSES_ON else flag).partition("=")[0]
        is_known = UNDERSTOOD.fullmatch(value if flag in PASSES_ON else flag)
        if not is_known or (READS_OR_WRITES_MORE.fullmatch(name) and not name.endswith("-prefix-map")):
            return f"it is given {name.partition(',')[0][:40]}, which may read or write more files"
    return ""


def shaping_the_code(arguments: Sequence[Argument]) -> List[Argument]:
    """Those that must be in the key as they are written."""
    left_out = FOR_THE_DEPENDENCY_FILE
    if not any(LISTS_MACROS.fullmatch(it.flag) for it in arguments):
        left_out += FOR_THE_PREPROCESSOR  # type: ignore[assignment]
    return [it for it in arguments if it.flag not in left_out]


def words_of(arguments: Sequence[Argument], without: Sequence[str] = ()) -> List[str]:
    return [word for it in arguments if it.flag not in without for word in it.words]
