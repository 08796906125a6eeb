"""Measures what shapes a build's outputs and Bazel cannot see."""

import contextlib
import hashlib
import os
import re
import time
from typing import Dict, List, Optional, Sequence, Tuple

from farm.agent.protocol.operation import Refusal
from farm.agent.toolchains import find
from farm.system import files

COMPILER_PARTS = ["cc1", "cc1plus", "lto1", "as", "ld", "specs", "libstdc++.so", "libstdc++.a", "libgcc.a"]
BINUTILS = ["as", "ld", "ld.gold", "ld.lld", "ar", "nm", "objcopy", "strip"]
CPU_FIELDS = [
    "vendor_id",
    "cpu family",
    "model",
    "cache size",
    "flags",
    "CPU implementer",
    "CPU part",
    "Features",
]
RUNTIME_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so")
"""These differ between distributions, and change nothing that a compiler writes."""
MOST_UNUSED = 20_000
"""Hashes that are kept although the last call did not need them: enough for a node's other CUDAs."""
SETTLED = 2
"""Seconds. A file changed more recently could change again with no trace in its dates."""


class Digests:
    """Hashes of files, kept between calls for as long as a file's identity and dates stay the same."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._known: Dict[str, List[str]] = files.read_json(path, {})
        self._used: Dict[str, List[str]] = {}
        self._changed = False
        self._libraries: Dict[Tuple[str, str, str], List[str]] = {}

    def of(self, path: str, status: Optional[os.stat_result] = None) -> str:
        status = status or os.stat(path)
        identity = f"{status.st_dev}:{status.st_ino}"
        state = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        known = self._known.get(identity)
        if known and known[0] == state:
            self._used[identity] = known
            return known[1]
        digest = files.sha256(path)[:16]
        if time.time() - status.st_ctime > SETTLED:
            self._known[identity] = self._used[identity] = [state, digest]
            self._changed = True
        return digest

    def of_all(self, paths: Sequence[Optional[str]]) -> str:
        each = [
            self.of(path) if path and os.path.isabs(path) and os.path.isfile(path) else "" for path in paths
        ]
        return hashlib.sha256(" ".join(each).encode()).hexdigest()[:16]

    def with_libraries(self, program: str, library_path: str) -> str:
        """Of a file and, if it is a program, of the libraries that hold the rest of its code."""
        asked = (program, self.of(program), library_path)
        if asked not in self._libraries:
            said = ""
            with contextlib.suppress(Refusal):  # ldd refuses scripts and data.
                said = find.run(["env", f"LD_LIBRARY_PATH={library_path}", "ldd", program])
            found = re.findall(r"(\S+) => (/.*) \(0x", said)
            self._libraries[asked] = [path for name, path in found if not RUNTIME_LIBRARY.match(name)]
        return self.of_all([program, *self._libraries[asked]])

    def save(self) -> None:
        if self._changed:
            unused = [it for it in self._known.items() if it[0] not in self._used]
            files.write_json(self._path, {**dict(unused[-MOST_UNUSED:]), **self._used})


def compiler(gcc: str, path: List[str], digests: Digests) -> str:
    """The driver may be a wrapper or a link to ccache, so it is asked where its real parts are."""
    said = find.run([gcc, "-print-search-dirs"], path)
    folders = [each for line in said.splitlines() for each in line.partition(": =")[2].split(":") if each]
    parts: List[Optional[str]] = [gcc, find.cxx_beside(gcc)]
    for part in COMPILER_PARTS:
        parts.append(next(filter(os.path.isfile, (os.path.join(each, part) for each in folders)), None))
    return digests.of_all(parts)


def binutils(path: List[str], digests: Digests) -> str:
    return digests.of_all([find.which(name, path) for name in BINUTILS])


def libc(digests: Digests) -> str:
    with open("/proc/self/maps", encoding="latin-1") as maps:
        loaded = {line.split(None, 5)[-1].strip() for line in maps}
    # A process that has just started has loaded the libc that builds will.
    names = ("libc.so", "libc-", "ld-musl")
    paths = sorted(path for path in loaded if os.path.basename(path).startswith(names))
    return f"{glibc_version() or 'other'} {digests.of_all(paths)}"


def glibc_version() -> Optional[str]:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (ValueError, OSError):
        return None


def cpu() -> str:
    with open("/proc/cpuinfo", encoding="latin-1") as file:
        first = file.read().partition("\n\n")[0]
    fields = {
        name.strip(): value.strip() for name, _, value in (line.partition(":") for line in first.split("\n"))
    }
    digest = hashlib.sha256(repr([fields.get(name) for name in CPU_FIELDS]).encode()).hexdigest()[:16]
    return f"{fields.get('model name', os.uname().machine)} {digest}"
