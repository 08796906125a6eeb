"""Has auditwheel check and tag a wheel, and says which symbol or library keeps one from qualifying.

Nothing is copied into the wheel: the controller's libraries are not the ones that it was built against.
"""

import fnmatch
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Collection, Iterator
from dataclasses import replace
from importlib import resources
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection, GNUVerSymSection
from elftools.elf.sections import SymbolTableSection

from farm.artifacts.checks import NVIDIA_LIBRARY
from farm.artifacts.contents import compiled_files
from farm.artifacts.rewrite import WheelChanges, WheelName, rewrite
from farm.errors import FarmError, FleetError

SUPPLIED = (
    *("libcuda.so*", "libnvidia-*", "libnvcuvid.so*"),
    *("libtensorflow*", "_pywrap_tensorflow*", "libtorch*", "libc10*", "libcaffe2*", "libshm.so", "libjax*"),
)
"""Besides CUDA's own libraries, those that the driver or a framework brings where the wheel is installed."""
MOST_NAMED = 5
# It can judge any architecture's wheels, but offers only the tags of the machine that it runs on.
AUDITWHEEL_FOR_TARGET = """
import platform, runpy, sys
architecture = sys.argv.pop(1)
platform.machine = lambda: architecture
runpy.run_module("auditwheel", run_name="__main__")
"""
_BEFORE_ARCHITECTURE = re.compile(r"^(?:many|musl)?linux(?:_\d+_\d+|\d+)?_")


class NotPortable(FarmError):
    """The wheel needs what its platform does not promise."""


def make_portable(
    wheel: Path, scratch: Path, changes: WheelChanges, glibc: str, exclude: Collection[str]
) -> Path:
    """Returns the tagged wheel, with `changes` too, in `scratch`. `exclude` are globs of libraries."""
    needed: dict[str, str] = {}

    def prepare(name: str, binary: Path) -> None:
        needed.update(dict.fromkeys(_drop_absolute_paths(name, binary), name))

    policy, platform = f"manylinux_{glibc.replace('.', '_')}", WheelName.of(wheel).platform
    if platform == "any":
        pure = rewrite(wheel, scratch, replace(changes, binary=prepare))
        for name in needed.values():
            cause = f"{wheel.name} is tagged for any platform, but {name} is compiled code"
            raise NotPortable(cause, remedy="Have the build give it a platform's tag, such as linux_x86_64.")
        return pure
    # auditwheel only adds tags, so an older manylinux that the build merely claimed has to go first.
    arch = _BEFORE_ARCHITECTURE.sub("", platform.partition(".")[0])
    prepared = rewrite(
        wheel, scratch, replace(changes, platform=f"linux_{arch}", binary=prepare, compress=False)
    )

    options = [f"--plat={policy}_{arch}", "--only-plat", "--ldpaths=", f"--wheel-dir={scratch}/repaired"]
    options += [f"--exclude={library}" for library in needed if _is_supplied(library, exclude)]
    done = _run(sys.executable, "-P", "-c", AUDITWHEEL_FOR_TARGET, arch, "repair", *options, str(prepared))
    if not done.returncode:
        return next(scratch.glob("repaired/*.whl"))
    if "No space left on device" in done.stderr:
        raise FleetError(
            "auditwheel ran out of disk space", place="controller", remedy="Free some in TMPDIR."
        )
    failing = f"{wheel.name} is not {policy}"
    if lacking := re.search(r'required library "(.+)" could not be located', done.stderr):
        raise NotPortable(
            f"{failing}: {needed.get(lacking[1], 'it')} needs {lacking[1]}, which not every such system has",
            remedy="Link it statically, put it in the wheel, or list it in `wheels.exclude`.",
        )
    if symbols := list(dict.fromkeys(_refused_symbols(prepared, policy, arch))):
        more = f", and {len(symbols) - MOST_NAMED} more" if len(symbols) > MOST_NAMED else ""
        raise NotPortable(
            f"{failing}: {', '.join(symbols[:MOST_NAMED])}{more}",
            remedy="Build all of it with the compiler that farm installs, or raise `wheels.manylinux`.",
        )
    said = re.split(r"(?m)^(?:\S+: error|\w+Error|INFO:\S+):? ?", done.stderr)[-1].replace(f"{scratch}/", "")
    raise NotPortable(f"{failing}. auditwheel says: {' '.join(said.split())[:500]}")


def _is_supplied(library: str, exclude: Collection[str]) -> bool:
    globs = (*SUPPLIED, *exclude)
    return bool(NVIDIA_LIBRARY.fullmatch(library)) or any(fnmatch.fnmatch(library, it) for it in globs)


def _drop_absolute_paths(name: str, binary: Path) -> list[str]:
    """An RPATH is kept only where it starts at the file itself. Returns the libraries that it needs."""
    try:
        with binary.open("rb") as file:
            sections = [it for it in ELFFile(file).iter_sections() if isinstance(it, DynamicSection)]
            tags = [vars(tag) for section in sections for tag in section.iter_tags()]
    except ELFError:  # Test data, which auditwheel passes over too.
        return []
    paths = {kind: tag[kind].split(":") for tag in tags for kind in ("rpath", "runpath") if kind in tag}
    kept = [
        it for it in paths.get("runpath", paths.get("rpath", ())) if it.startswith(("$ORIGIN", "${ORIGIN}"))
    ]
    if any(listed != kept for listed in paths.values()):
        kind = [] if "runpath" in paths else ["--force-rpath"]
        # Removing alone would leave the old text in the file.
        for change in ([*kind, "--set-rpath", ":".join(kept)], *([] if kept else [["--remove-rpath"]])):
            if (done := _run("patchelf", *change, str(binary))).returncode:
                raise NotPortable(f"the RPATH of {name} could not be changed: {done.stderr.strip()}")
    return [tag["needed"] for tag in tags if "needed" in tag]


def _refused_symbols(wheel: Path, policy: str, architecture: str) -> Iterator[str]:
    """auditwheel says only that there are some, so its table is read again here."""
    policies = json.loads((resources.files("auditwheel") / "policy/manylinux-policy.json").read_text())
    rules = next(it for it in policies if it["name"] == policy)
    allowed = rules["symbol_versions"].get(architecture, {})
    banned = {symbol for symbols in rules["blacklist"].values() for symbol in symbols}
    for found in compiled_files(wheel):
        try:
            for symbol, version in _imports(ELFFile(found.file)):
                family, _, number = version.partition("_")
                if symbol in banned or number not in allowed.get(family, [number]):
                    yield f"{found.names[-1]} needs {'@'.join(filter(None, [symbol, version]))}"
        except ELFError:
            continue


def _imports(elf: ELFFile) -> Iterator[tuple[str, str]]:
    """Each symbol that it takes from a library, with its version or an empty one."""
    symbols, indexes, needs = map(elf.get_section_by_name, (".dynsym", ".gnu.version", ".gnu.version_r"))
    names = {}
    if isinstance(needs, GNUVerNeedSection):
        names = {it["vna_other"]: it.name for _, versions in needs.iter_versions() for it in versions}
    for number, symbol in enumerate(
        symbols.iter_symbols() if isinstance(symbols, SymbolTableSection) else ()
    ):
        index = indexes.get_symbol(number)["ndx"] if isinstance(indexes, GNUVerSymSection) else None
        if index in names or symbol["st_shndx"] == "SHN_UNDEF":
            yield symbol.name, names.get(index, "")


def _run(program: str, *arguments: str) -> "subprocess.CompletedProcess[str]":
    """patchelf is installed beside farm, whose environment need not be on PATH."""
    env = {name: it for name, it in os.environ.items() if not name.startswith(("AUDITWHEEL_", "LD_LIBRARY_"))}
    env["PATH"] = f"{sysconfig.get_path('scripts')}:{os.environ.get('PATH', '')}"
    env.setdefault("SOURCE_DATE_EPOCH", "315532800")  # The earliest that a zip file can hold.
    if not shutil.which("patchelf", path=env["PATH"]):
        raise FleetError(
            "patchelf is not installed", place="controller", remedy="Install farm again with pip."
        )
    return subprocess.run([program, *arguments], env=env, capture_output=True, text=True, errors="replace")
