"""Unpacks a bundle into the store and finishes it."""

import glob
import os
import shlex
import time
from typing import Callable, Dict, List

from farm.agent.images import layers
from farm.agent.protocol import toolchains
from farm.agent.protocol.operation import Call, Refusal
from farm.agent.protocol.toolchains import InstallRequest, Tool
from farm.agent.toolchains import find, layout, lending, portable, python
from farm.agent.toolchains.store import Store
from farm.agent.toolchains.unpack import unpack_upload
from farm.system import files

TEN_YEARS = 10 * 365 * 86400
COMPILER_RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1", "libgomp.so.1", "libatomic.so.1", "libquadmath.so.0")
CLANG_CONFIG = """\
--sysroot=<CFGDIR>/../{triple}/sysroot
# Programs find this C++ library even on a node that has an older one, as with conda's gcc.
-Wl,-rpath,<CFGDIR>/../lib
# GPUs have no __float128, which libstdc++ would use in the GNU dialects.
-Xarch_device -U__FLOAT128__
-Xarch_device -U__SIZEOF_FLOAT128__
"""


@toolchains.INSTALL.serves
def install(request: InstallRequest, call: Call[None]) -> Tool:
    def fill(folder: str) -> Tool:
        items = unpack_upload(call.upload, folder, layers.apply if request.finish == "image" else None)
        ledger = lending.entries_for(folder, [item for item in items if not item.header.file])
        if request.finish == "conda-program":
            made = _conda_program(folder, request, items)
        else:
            made = FINISH[request.finish](folder, request)
        ledger.update(lending.entries_for(folder, python.installed_wheels(folder, items)))
        lending.write_ledger(folder, ledger)
        tool, version = made.tool or request.tool, made.version or request.version
        return made._replace(tool=tool, version=version, lends=sorted(ledger))

    os.umask(0o022)
    store = Store(request.store)
    record = store.make(request.name, fill)
    store.pin(request.key, request.name)
    return record


def _conda_bazel(folder: str, request: InstallRequest) -> Tool:
    # Bazel calls its install base corrupt unless the files are dated far ahead.
    future = time.time() + TEN_YEARS
    for parent, _, names in os.walk(os.path.join(folder, "share/bazel/install")):
        for name in names:
            os.utime(os.path.join(parent, name), (future, future))
    return Tool(command=find.conda_bazel_command(folder, Store(request.store)))


def _bazel(folder: str, request: InstallRequest) -> Tool:
    bazel, bazelisk, launcher = (os.path.join(folder, name) for name in ("bazel", "bazelisk", "launch"))
    with open(bazel, "rb") as file:
        if not file.read(4).startswith((b"\x7fELF", b"#!")):
            remedy = "Check the URL. A site that wants a login answers with a web page."
            raise Refusal(f"what came for Bazel from {request.origin} is no program", remedy, bad_input=True)
    version = request.version or find.bazel_version([bazel])
    if not os.path.exists(bazelisk):
        return Tool(command=[bazel], version=version)
    # Given a path, bazelisk downloads nothing. It puts its home on PATH, so that must be the same everywhere.
    settings = f"USE_BAZEL_VERSION={shlex.quote(bazel)} BAZELISK_HOME={shlex.quote(folder + '/home')}"
    files.write_text(launcher, f'#!/bin/sh\n{settings} exec {shlex.quote(bazelisk)} "$@"\n', 0o755)
    # Its first run makes a link there, which two builds that start together would race for.
    find.run([launcher, "--print_env"], cwd=folder)
    return Tool(command=[launcher], version=version)


def _conda_gcc(folder: str, request: InstallRequest) -> Tool:
    _add_plain_names(folder)
    _show_runtime_to_linker(folder)
    return Tool(bin=os.path.join(folder, "bin/gcc"))


def _conda_clang(folder: str, request: InstallRequest) -> Tool:
    # Some builds have settings that put all of the folder's headers and libraries on the search paths.
    for config in glob.glob(os.path.join(glob.escape(folder), "bin/*.cfg")):
        os.unlink(config)
    _add_plain_names(folder)
    _show_runtime_to_linker(folder)
    # The linker looks only in gcc's folder. With just the static ones there, each library would get a copy.
    for gcc in glob.glob(os.path.join(glob.escape(folder), "lib/gcc/*/*/")):
        for library in ("libstdc++.so", "libatomic.so", "libgomp.so"):
            if not os.path.exists(gcc + library) and os.path.exists(os.path.join(folder, "lib", library)):
                files.remove(gcc + library)
                os.symlink("../../../" + library, gcc + library)
    clang = os.path.join(folder, "bin/clang")
    triple = find.run([clang, "-dumpmachine"])
    files.write_text(os.path.join(folder, "bin", triple + ".cfg"), CLANG_CONFIG.format(triple=triple), 0o644)
    return Tool(bin=clang)


def _add_plain_names(folder: str) -> None:
    """nvcc and Bazel look for plain `gcc`, `ar` and `ld`."""
    for path in glob.glob(os.path.join(glob.escape(folder), "bin/*-linux-gnu-*")):
        plain = os.path.join(folder, "bin", path.rpartition("-linux-gnu-")[2])
        if not os.path.lexists(plain):
            os.symlink(os.path.basename(path), plain)


def _show_runtime_to_linker(folder: str) -> None:
    """It looks only in the sysroot for what a shared library needs, as cuDNN does libstdc++."""
    for libraries in glob.glob(os.path.join(glob.escape(folder), "*/sysroot/usr/lib64")):
        for name in COMPILER_RUNTIME:
            library, link = os.path.join(folder, "lib", name), os.path.join(libraries, name)
            if os.path.exists(library) and not os.path.lexists(link):
                os.symlink(os.path.relpath(library, libraries), link)


def _conda_program(folder: str, request: InstallRequest, items: List[lending.Unpacked]) -> Tool:
    """Lists the package's own programs. Those of its dependencies, such as a Python, stay off PATH."""
    package = request.tool
    own = [item.paths for item in items if item.header.name.rsplit("-", 2)[0] == package]
    # A package may be only a name for another, which then has the program.
    named = {"bin/" + package, *(path for path in own[0] if os.path.dirname(path) in ("bin", "sbin"))}
    programs = sorted(filter(find.is_program, (os.path.join(folder, path) for path in named)))
    if not programs:
        remedy = "Under `toolchain.programs`, name the package that has the program itself."
        raise Refusal(f"conda-forge's {package} has no program", remedy, bad_input=True)
    return Tool("programs", f"{package}-{request.version}", programs=programs)


def _python(folder: str, request: InstallRequest) -> Tool:
    return python.describe(os.path.join(folder, "bin/python"))


def _toolkit_part(folder: str, request: InstallRequest) -> Tool:
    tool = request.tool
    return Tool(version=layout.version_of(tool, layout.of_unpacked(tool, folder), request.origin))


FINISH: Dict[str, Callable[[str, InstallRequest], Tool]] = {
    "bazel": _bazel,
    "conda-bazel": _conda_bazel,
    "conda-gcc": _conda_gcc,
    "conda-clang": _conda_clang,
    "conda-gcc-portable": lambda folder, request: portable.link_statically(
        folder, _conda_gcc(folder, request)
    ),
    "conda-clang-portable": lambda folder, request: portable.link_statically(
        folder, _conda_clang(folder, request)
    ),
    "image": lambda folder, request: Tool(),
    "python": _python,
    "toolkit-part": _toolkit_part,
    "venv": python.finish_environment,
}
