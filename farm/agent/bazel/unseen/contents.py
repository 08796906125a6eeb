"""Hashes of the files and folders that a build names, and of those that the node's tools search unasked."""

import contextlib
import itertools
import os
import re
import stat
import subprocess
from typing import Callable, Iterable, Iterator, List, NamedTuple, Sequence, Set, Tuple

from farm.agent.bazel.unseen.mentions import Use
from farm.agent.toolchains import find
from farm.agent.toolchains.measure import Digests
from farm.system import files

CODE = re.compile(
    r".*\.(h|hh|hpp|hxx|cuh|inc|inl|def|tcc|c|cc|cpp|cu|a|o|so(\.[\d.]+)?|bc|pc|cmake|ld|lds|specs"
    r"|sh|bash|py|pth|pl|jar|whl)"
)
DATA = re.compile(r".*\.(txt|json|ya?ml|toml|cfg|conf|ini|env|rsp|params|in|map|proto|prof\w*|xml|tpl)")
LINKABLE = re.compile(r"lib.*\.(so|a)|.*\.o")
LINKERS_OWN = ("/usr/local/lib", "/usr/local/lib64", "/usr/lib", "/usr/lib64", "/lib", "/lib64")
SYSTEM_LIBRARIES = re.compile(r"(/usr(/local)?)?/lib(32|64)?(/[^/]+-linux-[^/]+)?")
VAST = re.compile(r"/[^/]*|/usr/(local|share|src)|/var/[^/]+")
NO_FILES = ("/proc", "/sys", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr")
MOST_IN_A_NAMED_FOLDER = 50_000
LONGEST_TEXT = 4 << 20

Choice = Callable[[str, int], object]
"""Says from a file's path and mode whether it counts."""


class Folder(NamedTuple):
    """A folder, and how it is used."""

    path: str
    use: Use


def is_under(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def text_of(path: str) -> str:
    """Empty for a file that is binary, very long or unreadable."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(1024)
        if b"\0" not in start and os.path.getsize(path) <= LONGEST_TEXT:
            return os.fsdecode(start + file.read())
    return ""


def is_code(path: str, mode: int) -> bool:
    return bool(mode & 0o111 or CODE.fullmatch(path))


def counts(path: str, mode: int, use: Use) -> bool:
    """A file that is only named may be a log, which differs each time, so its kind has to tell."""
    return is_code(path, mode) or use is Use.READ or bool(use is Use.SET and DATA.fullmatch(path))


class Contents:
    """Hashes by content. Dates and inodes only tell which files need not be read again."""

    def __init__(self, root: str, checkout: str, store: str) -> None:
        self._root, self._checkout, self._store = root, checkout, os.path.realpath(store)
        self.digests = Digests(os.path.join(store, "v1", ".contents"))

    def is_known(self, real_path: str) -> bool:
        """The store's tools are named by their content, and the rest of the root is Bazel's and farm's."""
        return not is_under(real_path, self._checkout) and any(
            is_under(real_path, it) for it in (self._store, self._root, *NO_FILES)
        )

    def of_file(self, path: str) -> str:
        try:
            return self.digests.of(path)
        except OSError:
            return "unreadable"

    def of_folder(self, folder: Folder) -> str:
        """Empty if nothing in it counts."""
        found = sorted((path[len(folder.path) :], self.of_file(path)) for path in self._chosen(*folder))
        return files.short_hash(found) if found else ""

    def _chosen(self, folder: str, use: Use) -> Iterable[str]:
        if folder in find.SYSTEM_PATH:  # Its programs count one by one, as they are named.
            return ()
        if SYSTEM_LIBRARIES.fullmatch(folder):
            return self._walk(folder, lambda path, _: LINKABLE.fullmatch(os.path.basename(path)), deep=False)
        if use is Use.SEARCHED:
            return self._walk(folder, is_code, deep=False)
        if not (VAST.fullmatch(folder) or is_under(self._root, folder) or is_under(_home(), folder)):
            everything = self._listing(folder, {folder}, deep=True)
            listed = list(itertools.islice(everything, None if use is Use.READ else MOST_IN_A_NAMED_FOLDER))
            if use is Use.READ or len(listed) < MOST_IN_A_NAMED_FOLDER:
                return [
                    it for it, mode in listed if counts(it, mode, use) or "/include/" in it[len(folder) :]
                ]
        # Of a folder that holds all manner of things, only what an installation would put there counts.
        parts = [("include", Use.READ), *((name, Use.SEARCHED) for name in ("bin", "lib", "lib64"))]
        chosen = [self._chosen(os.path.join(folder, name), its) for name, its in parts]
        return itertools.chain(*chosen, self._walk(folder, is_code, deep=False) if use is Use.READ else ())

    def _walk(self, folder: str, choice: Choice, deep: bool) -> Iterator[str]:
        return (path for path, mode in self._listing(folder, {folder}, deep) if choice(path, mode))

    def _listing(self, folder: str, above: Set[str], deep: bool) -> Iterator[Tuple[str, int]]:
        """Each regular file and its mode, through links, but for what Python writes as it reads."""
        try:
            entries = list(os.scandir(folder))
        except OSError:
            return
        for entry in entries:
            try:
                mode = entry.stat().st_mode
            except OSError:
                continue
            if stat.S_ISREG(mode):
                yield entry.path, mode
            elif deep and stat.S_ISDIR(mode) and entry.name != "__pycache__":
                real = os.path.realpath(entry.path)
                if real not in above and not self.is_known(real) and not VAST.fullmatch(real):
                    yield from self._listing(entry.path, above | {real}, deep)


def searched_by_compiler(compiler: str, path: Sequence[str]) -> List[Folder]:
    """Where it looks for headers and libraries when it is told nothing."""
    said = _ask([compiler, "-E", "-v", "-xc++", os.devnull], path)
    if "End of search list" not in said:
        said = _ask([compiler, "-E", "-v", "-xc", os.devnull], path)
    listed = said.partition("search starts here")[2].partition("End of search list")[0]
    headers = {os.path.realpath(it) for it in re.findall(r"(?m)^ (/.*)", listed)}
    outermost = [it for it in headers if not any(is_under(it, other) for other in headers - {it})]
    said = _ask([compiler, "-print-search-dirs"], path)
    libraries = [it for line in re.findall(r"(?m)^libraries: =(.*)", said) for it in line.split(":")]
    if "/usr/include" in headers:  # It has no sysroot, so the linker adds folders of its own.
        libraries += LINKERS_OWN
    return [*(Folder(it, Use.READ) for it in outermost), *(Folder(it, Use.SEARCHED) for it in libraries)]


def searched_by_python(python: str, path: Sequence[str]) -> List[Folder]:
    """Where its packages are, the user's own among them."""
    said = _ask([python, "-c", "import sys; print('\\n'.join(sys.path))"], path)
    return [Folder(line, Use.READ) for line in said.splitlines() if line.endswith("-packages")]


def _ask(argv: List[str], path: Sequence[str]) -> str:
    """What it prints on either stream, however it ends."""
    env = {"PATH": ":".join(path), "LC_ALL": "C", "HOME": _home()}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        done = subprocess.run(argv, env=env, cwd="/", timeout=60, **pipes)  # type: ignore[call-overload]
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)


def _home() -> str:
    return os.path.expanduser("~")
