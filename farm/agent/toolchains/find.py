"""Finds the programs that a node already has."""

import fnmatch
import glob
import os
import re
import subprocess
import sys
from typing import Iterable, List, Optional, Sequence

from farm.agent.images.inside import IMAGE, image_env
from farm.agent.protocol.operation import Refusal
from farm.agent.protocol.toolchains import Tool
from farm.agent.toolchains.store import Store

SYSTEM_PATH = list(IMAGE.path) if IMAGE else ["/usr/bin", "/bin", "/usr/local/bin"]
"""What builds see of the node. The login's PATH differs between nodes, and would split the cache."""
COMPILERS = {
    "gcc": ["gcc", "cc", "gcc-[1-9][0-9]", "gcc-[1-9]", "*-linux-gnu-gcc"],
    "clang": ["clang", "clang-[1-9][0-9]", "clang-[1-9]"],
}
CXX = {"gcc": "g++", "clang": "clang++"}


def run(argv: Sequence[str], path: Sequence[str] = SYSTEM_PATH, cwd: str = "/", timeout: float = 600) -> str:
    env = {**image_env(), "PATH": ":".join(path), "LC_ALL": "C.UTF-8", "HOME": os.path.expanduser("~")}
    try:
        done = subprocess.run(
            argv,
            env=env,
            cwd=cwd,
            timeout=timeout,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Refusal(f"{argv[0]} does not run: {error}", "Check that it suits this node.") from None
    if done.returncode:
        said = os.fsdecode(done.stdout + done.stderr).strip()[-2000:]
        raise Refusal(f"{argv[0]} ended with status {done.returncode}:\n{said}")
    return os.fsdecode(done.stdout).strip()


def which(name: str, path: Iterable[str]) -> Optional[str]:
    return next((file for file in (os.path.join(folder, name) for folder in path) if is_program(file)), None)


def search_path() -> List[str]:
    """Where `from: system` looks: the system's folders, then the login's."""
    return SYSTEM_PATH + [folder for folder in os.environ.get("PATH", "").split(":") if os.path.isabs(folder)]


def programs(names: Sequence[str], where: str) -> List[str]:
    """Programs that match these globs, best first. `where` is `system`, a folder, or the program itself."""
    if where != "system" and is_program(where):
        return [where]
    return _programs_in(search_path() if where == "system" else [os.path.join(where, "bin"), where], names)


def _programs_in(folders: Sequence[str], names: Sequence[str]) -> List[str]:
    listings = {it: os.listdir(it) for it in folders if os.path.isdir(it) and os.access(it, os.R_OK)}
    found = [
        os.path.join(folder, match)
        for name in names
        for folder, listing in listings.items()
        for match in sorted(fnmatch.filter(listing, name), reverse=True)
    ]
    real = [os.path.realpath(path) for path in found]
    return [path for index, path in enumerate(found) if is_program(path) and real.index(real[index]) == index]


def own_python() -> str:
    return os.path.realpath(which("python3", SYSTEM_PATH) or sys.executable)


def compilers(tool: str, where: str) -> List[Tool]:
    names = COMPILERS[tool]
    found = []
    for path in _programs_in(SYSTEM_PATH, names) if where == "default" else programs(names, where):
        try:
            found.append(Tool(bin=path, version=compiler_version(path)))
        except Refusal:
            if path == where:
                raise
    return [each._replace(cxx=_has_cxx(each.bin)) for each in found] if where == "default" else found


def _has_cxx(compiler: str) -> bool:
    """Distributions install gcc, for kernel modules, without g++ and without the C library's headers."""
    try:
        run([compiler, "-E", "-xc++", "-include", "cerrno", os.devnull])
    except Refusal:
        return False
    return True


def compiler_version(path: str) -> str:
    # Since gcc 7 the second flag gives only the major version; older ones, and clang, ignore the first.
    return run([path, "-dumpfullversion", "-dumpversion"])


def cxx_beside(compiler: str) -> str:
    folder, name = os.path.split(compiler)
    return os.path.join(folder, re.sub("gcc|clang", lambda found: CXX[found[0]], name))


def bazels(where: str, version: Optional[str], store: Store) -> List[Tool]:
    found = programs(["bazel", "bazelisk"], where)
    if not found:
        return []
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(found[0])))
    if os.path.isdir(os.path.join(prefix, "share/bazel/install")):
        command = conda_bazel_command(prefix, store)
        return [Tool(command=command, version=bazel_version(command[:1]))]
    # It may be bazelisk, which has to be told the version.
    told = ["/usr/bin/env", f"USE_BAZEL_VERSION={version}{'' if '.' in version else '.x'}"] if version else []
    command = [*told, found[0]]
    return [Tool(command=command, version=bazel_version(command))]


def bazel_version(command: List[str]) -> str:
    said = run([*command, "--version"])
    match = re.search(r"^bazel (\d+\.\d+\.\d+(?:rc\d+|-pre[.\d]+)?)", said, re.MULTILINE)
    if not match:
        raise Refusal(f"{command[-1]} is not a release of Bazel: it says {said[:200]!r}", bad_input=True)
    return match[1]


def conda_bazel_command(prefix: str, store: Store) -> List[str]:
    """Conda's `bazel` script splits arguments at spaces, and its tools only run from inside the prefix."""
    java = os.path.join(prefix, "lib/jvm")
    command = [
        os.path.join(prefix, "bin/bazel-real"),
        "--server_javabase=" + (java if os.path.isdir(java) else prefix),
    ]
    for found in sorted(glob.glob(os.path.join(glob.escape(prefix), "share/bazel/install/*/")))[:1]:
        folder, name = os.path.split(found.rstrip("/"))
        # From Bazel 8 on, a lock is made beside the install base. Beside a link to it will do.
        if not os.access(folder, os.W_OK):
            folder = store.links({name: os.path.join(folder, name)})
        command.append("--install_base=" + os.path.join(folder, name))
    return command


def is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
