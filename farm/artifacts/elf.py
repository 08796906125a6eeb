"""The section table of an ELF file.

A static library of a large project has millions of sections, and pyelftools builds an object for each.
"""

import os
import struct
from collections.abc import Collection
from dataclasses import dataclass
from typing import IO

_HEADER = struct.Struct("<6s2xB7xHH20xQI6xHHH")
_SECTION = struct.Struct("<IIQ8xQQI20x")
_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_RELOCATABLE = 1
_CUDA_MACHINE = 190
_NO_BITS = 8
_IN_FIRST_SECTION = 0xFFFF


@dataclass(frozen=True)
class Section:
    """A section lies at this range of bytes in its file."""

    offset: int
    size: int


@dataclass(frozen=True, kw_only=True)
class Elf:
    """This is what an ELF file's header says, with the sections that were asked for."""

    linked: bool
    for_gpu: bool
    abi_version: int
    flags: int
    sections: dict[str, Section]


def read_elf(file: IO[bytes], wanted: Collection[str]) -> Elf | None:
    """With the `wanted` sections that it has. None unless it is 64-bit little-endian, as CUDA's hosts are."""
    header = read_at(file, 0, _HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(_ELF64_LITTLE_ENDIAN):
        return None
    _, abi_version, kind, machine, table, flags, _, count, names_index = _HEADER.unpack(header)
    try:
        sections = _sections(file, table, count, names_index, wanted) if table else {}
    except (struct.error, IndexError):
        return None
    linked, for_gpu = kind != _RELOCATABLE, machine == _CUDA_MACHINE
    return Elf(linked=linked, for_gpu=for_gpu, abi_version=abi_version, flags=flags, sections=sections)


def read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    """As much as the file has, whatever a damaged header claims."""
    end = file.seek(0, os.SEEK_END)
    start = file.seek(min(offset, end))
    return file.read(min(size, end - start))


def _sections(
    file: IO[bytes], table: int, count: int, names_index: int, wanted: Collection[str]
) -> dict[str, Section]:
    *_, large_count, large_index = _SECTION.unpack(read_at(file, table, _SECTION.size))
    rows = list(_SECTION.iter_unpack(read_at(file, table, (count or large_count) * _SECTION.size)))
    names = read_at(file, *rows[large_index if names_index == _IN_FIRST_SECTION else names_index][3:5])
    return {
        name: Section(offset, size)
        for name in wanted
        if (ending := name.encode() + b"\0") in names
        for start, kind, _, offset, size, _ in rows
        if kind != _NO_BITS and names.startswith(ending, start)
    }
