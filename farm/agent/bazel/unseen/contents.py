"""Hashes of the files and folders that a build names, and of those that the node's tools search unasked."""

import contextlib
import hashlib
import itertools
import os
import re
import stat
import subprocess
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from farm.agent.bazel.unseen.mentions import Intent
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

INSTALLED = {"include": Intent.READ, "bin": Intent.SEARCHED, "lib": Intent.SEARCHED, "lib64": Intent.SEARCHED}

Found = Tuple[str, os.stat_result]


class Folder(NamedTuple):
    """A folder, and how it is used."""

    path: str
    use: Intent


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


def counts(path: str, mode: int, use: Intent) -> bool:
    """A file that is only named may be a log, which differs each time, so its kind has to tell."""
    return is_code(path, mode) or use is Intent.READ or bool(use is Intent.SET and DATA.fullmatch(path))


class Contents:
    """Hashes by content. Dates and inodes only tell which files need not be read again."""

    def __init__(self, root: str, checkout: str, store: str) -> None:
        self._root, self._checkout = root, checkout
        self._home = _home()
        self._known = tuple(it.rstrip("/") + "/" for it in (os.path.realpath(store), root, *NO_FILES))
        self._memory = os.path.join(store, "v1", ".contents-1")
        self._drawers: Dict[str, Digests] = {}
        self.digests = self._digests_for("")
        """Of single files."""

    def is_known(self, real_path: str) -> bool:
        """The store's tools are named by their content, and the rest of the root is Bazel's and farm's."""
        return (real_path + "/").startswith(self._known) and not is_under(real_path, self._checkout)

    def is_vast(self, folder: str) -> bool:
        """It holds all manner of things, so only what an installation would put there can count."""
        return bool(VAST.fullmatch(folder)) or is_under(self._root, folder) or is_under(self._home, folder)

    def is_read_whole(self, folder: str) -> bool:
        return not (self.is_vast(folder) or SYSTEM_LIBRARIES.fullmatch(folder) or folder in find.SYSTEM_PATH)

    def of_file(self, path: str) -> str:
        return _digest(self.digests, path, None)

    def of_folder(self, folder: Folder) -> str:
        """Empty if nothing in it counts."""
        top, digests = len(folder.path), self._digests_for(folder.path)
        lines = sorted(f"{path[top:]} {_digest(digests, path, it)}" for path, it in self._chosen(*folder))
        return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest()[:20] if lines else ""

    def save(self) -> None:
        with contextlib.suppress(OSError):  # The store may be full, or read-only.
            os.makedirs(self._memory, exist_ok=True)
            for digests in self._drawers.values():
                digests.save()

    def _digests_for(self, folder: str) -> Digests:
        """Folders are spread over 256 files, so that a call reads little more than the hashes it needs."""
        drawer = files.short_hash(folder)[:2]
        if drawer not in self._drawers:
            self._drawers[drawer] = Digests(os.path.join(self._memory, drawer))
        return self._drawers[drawer]

    def _chosen(self, folder: str, use: Intent) -> Iterable[Found]:
        if folder in find.SYSTEM_PATH:  # Its programs count one by one, as they are named.
            return ()
        if SYSTEM_LIBRARIES.fullmatch(folder):
            return (it for it in self._listing(folder) if LINKABLE.fullmatch(it[0].rpartition("/")[2]))
        if use is Intent.SEARCHED or self.is_vast(folder):
            return (it for it in self._listing(folder) if is_code(it[0], it[1].st_mode))
        if use is Intent.READ:
            return self._listing(folder, deep=True)
        listed = list(itertools.islice(self._listing(folder, deep=True), MOST_IN_A_NAMED_FOLDER))
        if len(listed) < MOST_IN_A_NAMED_FOLDER:
            top = len(os.path.dirname(folder))
            return (it for it in listed if counts(it[0], it[1].st_mode, use) or "/include/" in it[0][top:])
        return (it for name, its in INSTALLED.items() for it in self._chosen(f"{folder}/{name}", its))

    def _listing(self, folder: str, deep: bool = False) -> Iterator[Found]:
        """Its files, and if `deep` those below, but for Python's bytecode. No link leads it in circles."""
        left = [(folder, [folder])]
        while left:
            path, real_paths = left.pop()
            for entry, status in _entries(path):
                if stat.S_ISREG(status.st_mode):
                    yield entry.path, status
                elif deep and stat.S_ISDIR(status.st_mode) and entry.name != "__pycache__":
                    real = os.path.realpath(entry) if entry.is_symlink() else f"{real_paths[-1]}/{entry.name}"
                    if not (real in real_paths or self.is_known(real) or self.is_vast(real)):
                        left.append((entry.path, [*real_paths, real]))


def _entries(folder: str) -> Iterator[Tuple["os.DirEntry[str]", os.stat_result]]:
    """Those that can be looked at."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            try:
                yield entry, entry.stat()
            except OSError:
                continue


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
    return [
        *(Folder(it, Intent.READ) for it in outermost),
        *(Folder(it, Intent.SEARCHED) for it in libraries),
    ]


def searched_by_python(python: str, path: Sequence[str]) -> List[Folder]:
    """Where its packages are, the user's own among them."""
    said = _ask([python, "-c", "import sys; print('\\n'.join(sys.path))"], path)
    return [Folder(line, Intent.READ) for line in said.splitlines() if line.endswith("-packages")]


def _digest(digests: Digests, path: str, status: Optional[os.stat_result]) -> str:
    try:
        return digests.of(path, status)
    except OSError:
        return "unreadable"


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
