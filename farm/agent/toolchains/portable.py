"""Makes a compiler from conda-forge link its C++ library in, which an old distribution has too old a copy of.

It is done in the installation, so that it holds for any Bazel toolchain and for a `setup.py` alike.
"""

import glob
import os
import subprocess

from farm.agent.protocol.toolchains import Tool
from farm.system import files

HIDDEN = "--exclude-libs=libstdc++.a"
"""Or the copy's symbols would be mixed with those of the C++ library that other modules load."""


def link_statically(folder: str, compiler: Tool) -> Tool:
    for archive in glob.glob(glob.escape(folder) + "/lib/gcc/*/*/libstdc++.a"):
        # Its debug information would add megabytes to every library, and pass for the project's own.
        strip = os.path.join(folder, "bin/strip")
        subprocess.check_call([strip, "--strip-debug", "-D", "-o", archive + ".partial", archive])
        os.replace(archive + ".partial", archive)
        # The linker looks here first, and takes a script in a library's place.
        files.write_text(archive[: -len(".a")] + ".so", "INPUT(libstdc++.a)\n", 0o644)
    _append(folder, "lib/gcc/*/*/specs", f"\n*link:\n+ {HIDDEN}\n")
    _append(folder, "bin/*.cfg", f"-Wl,{HIDDEN}\n")
    return compiler


def _append(folder: str, pattern: str, text: str) -> None:
    """The file is replaced, since it may be a hard link to another installation's."""
    for path in glob.glob(f"{glob.escape(folder)}/{pattern}"):
        with open(path, "rb") as file:
            files.write_text(path, os.fsdecode(file.read()).rstrip("\n") + "\n" + text, 0o644)
