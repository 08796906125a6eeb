"""Checks that artifacts are what their cell asked for. A problem fails the cell, so doubt is no problem."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

from farm.artifacts.contents import Unreadable, compiled_files
from farm.artifacts.cuda_code import fat_caps, single_cap
from farm.artifacts.elf import read_elf
from farm.artifacts.wheels import wheel_problems

# No other mode is checked: a project may add -g to an opt build, and start-up objects bring their own.
MODES_WITH_DEBUG_INFO = ("dbg", "opt-symbols")
# A file with this many caps that nobody asked for holds a statically linked NVIDIA library.
PREBUILT_CAPS = 4

NVIDIA_LIBRARY = re.compile(
    r"lib(cublas(Lt)?|cudnn\w*|cudart|cudadevrt|culibos|cufftw?|cufile\w*|cupti|curand|cusolver(Mg)?|cusparse(Lt)?"
    r"|cutensor(Mg)?|nccl|npp[a-z]*|nvinfer\w*|nvJitLink|nvjpeg|nvrtc(-builtins)?|nvshmem\w*|nvToolsExt)"
    r"(_static\w*)?(-[0-9a-f]{8})?\.(so[\d.]*|a)"  # auditwheel adds the hash.
)

# Some toolchains' start-up objects and libgcc bring debug information into every link, but not this much.
_MORE_THAN_A_RUNTIME = 4 << 20
_RUNTIME_SOURCE = re.compile(
    rb"/(sysdeps|csu|libgcc|libstdc\+\+-v3|libsupc\+\+|compiler-rt)/|/glibc-[\d.]+/|/crt\w*\.[cS]$"
)


@dataclass(kw_only=True)
class Binary:
    """A library, a program or an object of the project's own."""

    name: str
    caps: set[str] = field(default_factory=set)
    fat: bool = True
    """False for a cubin or PTX, which cannot hold a second cap."""
    host_code: bool = False
    debug_info: bool = False


def check_artifacts(
    files: Sequence[Path], *, caps: Sequence[str] | None, mode: str | None, python: str | None
) -> list[str]:
    """The problems, as sentences. None turns a check off."""
    problems: list[str] = []
    debug = mode in MODES_WITH_DEBUG_INFO
    for file in files:
        try:
            binaries = _read(file, debug=debug) if caps or debug else []
            problems += cap_problems(file.name, binaries, caps) if caps else []
            if debug and any(b.host_code for b in binaries) and not any(b.debug_info for b in binaries):
                problems.append(f"{file.name} has no debug information, but the cell's mode is {mode}.")
            if python and file.suffix == ".whl":
                problems += wheel_problems(file, python)
        except Unreadable as error:
            problems.append(f"{file.name} could not be checked: {error.cause}.")
    return problems


def cap_problems(artifact: str, binaries: Sequence[Binary], wanted: Sequence[str]) -> Iterator[str]:
    """Each binary needs some of the caps, since kernels may be for one generation; the artifact needs all."""
    with_code = [binary for binary in binaries if binary.caps]
    strays = [binary for binary in with_code if not _served(binary, wanted)]
    asked = f"the cell asks for {_listed(wanted)}"
    for binary in strays:
        yield f"{binary.name} has CUDA code for {_listed(binary.caps)} only, but {asked}."
    missing = set(wanted).difference(*(_served(binary, wanted) for binary in with_code))
    if missing and not strays and any(binary.fat for binary in with_code):
        found = {cap for binary in with_code for cap in binary.caps}
        yield f"{artifact} has no CUDA code for {_listed(missing)}: it has {_listed(found)}, and {asked}."


def _served(binary: Binary, wanted: Sequence[str]) -> set[str]:
    if len(binary.caps.difference(wanted)) < PREBUILT_CAPS:
        return binary.caps.intersection(wanted)
    # Code for 8.0 runs on 8.9, and NVIDIA's libraries rely on that.
    have = [_number(cap) for cap in binary.caps]
    return {cap for cap in wanted if any((_number(cap)[0], 0) <= each <= _number(cap) for each in have)}


def _read(artifact: Path, *, debug: bool) -> list[Binary]:
    binaries: dict[tuple[str, ...], Binary] = {}
    for each in compiled_files(artifact):
        names = (artifact.name, *each.names)
        if NVIDIA_LIBRARY.fullmatch(PurePosixPath(names[-1]).name):
            continue
        binary = binaries.setdefault(names, Binary(name=" in ".join(reversed(names))))
        if single := single_cap(each.file):
            # Packages ship cubins for many GPUs and choose at run time, so one counts only as the artifact.
            if not each.names:
                binary.caps, binary.fat = single, False
            continue
        binary.caps |= fat_caps(each.file)
        binary.host_code |= read_elf(each.file, ()) is not None
        if debug and describes_own_code(each.file):
            binary.debug_info, debug = True, False  # One is enough, and reading DWARF is slow.
    return list(binaries.values())


def _number(cap: str) -> tuple[int, int]:
    major, minor = cap.rstrip("af").split(".")
    return int(major), int(minor)


def _listed(caps: Collection[str]) -> str:
    return ", ".join(sorted(caps, key=lambda cap: (_number(cap), cap)))


def describes_own_code(file: IO[bytes]) -> bool:
    elf = read_elf(file, (".debug_info", ".zdebug_info"))
    size = sum(section.size for section in elf.sections.values()) if elf else 0
    if not elf or not size:
        return False
    return not elf.linked or size > _MORE_THAN_A_RUNTIME or _has_own_unit(file)


def _has_own_unit(file: IO[bytes]) -> bool:
    from elftools.elf.elffile import ELFFile

    try:
        for unit in (
            ELFFile(file).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False).iter_CUs()
        ):
            attributes = unit.get_top_DIE().attributes
            parts = [
                attributes[name].value for name in ("DW_AT_comp_dir", "DW_AT_name") if name in attributes
            ]
            if not _RUNTIME_SOURCE.search(b"/" + b"/".join(parts)):
                return True
    except Exception:  # DWARF that pyelftools cannot read, in whatever way it says so, is still DWARF.
        return True
    return False
