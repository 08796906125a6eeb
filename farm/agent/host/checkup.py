"""What `farm doctor` and the checks before a build ask beyond `facts.measure`."""

import os
import platform
import resource
import subprocess
from typing import Optional

from farm.agent.call import Call, Json
from farm.agent.toolchains import find, layout
from farm.agent.toolchains.measure import glibc_version
from farm.agent.toolchains.store import Store


def measure(request: Json, call: Call) -> Json:
    store = Store.open(request["store"], call.root).path
    # Bazel's client raises its soft limits to the hard ones.
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return {
        "root": _disk(call.root),
        "store": _disk(store),
        "open_files": None if open_files == resource.RLIM_INFINITY else open_files,
        "gcc": _first_line("gcc", "-dumpfullversion", "-dumpversion"),
        "libc": "glibc " + (glibc_version() or "absent"),
        "python": platform.python_version(),
    }


def store_disk(request: Json, call: Call) -> Json:
    return _disk(Store.open(request["store"], call.root).path)


def absent_programs(request: Json, call: Call) -> Json:
    """The shell that runs the steps is asked, since only it knows what is built into it."""
    script = 'for name; do command -v "$name" >/dev/null || echo "$name"; done'
    said = find.run(["/bin/sh", "-c", script, "sh", *request["names"]], request["path"] or find.SYSTEM_PATH)
    return {"absent": said.split()}


def lacking_parts(request: Json, call: Call) -> Json:
    """By part, the first of its files or folders that an installation lacks."""
    names = set(layout.of_installed(request["tool"], request["root"], []))
    names |= {os.path.dirname(name) for name in names}
    lacking = {
        part: [path for path in paths if path not in names] for part, paths in request["parts"].items()
    }
    return {"lacking": {part: paths[0] for part, paths in lacking.items() if paths}}


def _disk(path: str) -> Json:
    disk = os.statvfs(path)
    return {
        "path": path,
        "kind": _file_system(path),
        "free": disk.f_bavail * disk.f_frsize,
        "free_inodes": disk.f_favail if disk.f_files else None,  # Btrfs and others have no fixed number.
        "runs_programs": not disk.f_flag & os.ST_NOEXEC,
    }


def _file_system(path: str) -> str:
    with open("/proc/self/mounts", encoding="utf-8", errors="surrogateescape") as file:
        kinds = {fields[1].replace("\\040", " "): fields[2] for fields in map(str.split, file)}
    path = os.path.realpath(path)
    while path not in kinds and path != "/":
        path = os.path.dirname(path)
    return kinds.get(path, "")


def _first_line(*argv: str) -> Optional[str]:
    try:
        output = subprocess.check_output(
            argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=30
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return output.decode(errors="replace").partition("\n")[0]
