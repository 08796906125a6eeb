"""Which GPUs a file's CUDA code was compiled for.

NVIDIA does not document the fat binary. Its headers are never compressed and name each image's architecture,
so no image is unpacked.
"""

import os
import re
import struct
from collections.abc import Iterator
from typing import IO

from farm.artifacts.contents import ELF, FAT_BINARY
from farm.artifacts.elf import Elf, Section, read_at, read_elf

_FAT_HEADER = struct.Struct("<4s2xHQ")  # Magic, the header's size, the size of the images.
# Kind, the header's size, the image's size, architecture, flags.
_IMAGE_HEADER = struct.Struct("<H2xIQ12xI8xQ")
_KINDS = (1, 2, 8)  # PTX, SASS, and the input of link-time optimisation.
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_LINKED, _RELOCATABLE = ".nv_fatbin", "__nv_relfatbin"
_STUB_SIZE = 16 << 10
_ALIGNMENT = 8


def fat_caps(file: IO[bytes]) -> set[str]:
    """Of an object, a library, a program or a bare fat binary."""
    if read_at(file, 0, 4) == FAT_BINARY:
        return set(_caps(file, Section(0, file.seek(0, os.SEEK_END))))
    elf = read_elf(file, (_LINKED, _RELOCATABLE))
    if elf is None:
        return set()
    if elf.linked and _LINKED in elf.sections:
        # What the device linker was given stays in the file, with all the caps of NVIDIA's device runtime.
        return set(_caps(file, elf.sections[_LINKED]))
    return {cap for section in elf.sections.values() for cap in _caps(file, section)}


def single_cap(file: IO[bytes]) -> set[str]:
    """Of a bare cubin or PTX file, which can hold only one."""
    head = read_at(file, 0, 1 << 16)
    if head.startswith(ELF):
        elf = read_elf(file, (".note.nv.tkinfo",))
        return {_cubin_cap(file, elf)} if elf and elf.for_gpu else set()
    target = None if head.startswith(FAT_BINARY) else re.search(rb"(?m)^\.target\s+sm_(\d{2,3})([af]?)", head)
    return {_dotted(int(target[1]), target[2].decode())} if target else set()


def _cubin_cap(file: IO[bytes], elf: Elf) -> str:
    if elf.abi_version < 8:
        return _dotted(elf.flags & 0xFF, "a" if elf.flags & 0x800 else "")
    # The newer layout keeps the suffix only in its note of ptxas's arguments.
    notes = b"".join(read_at(file, note.offset, note.size) for note in elf.sections.values())
    suffix = re.search(rb"-arch sm_\d+([af])", notes)
    return _dotted(elf.flags >> 8 & 0xFF, suffix[1].decode() if suffix else "")


def _caps(file: IO[bytes], section: Section) -> Iterator[str]:
    """The linker joins one fat binary for each source file, with padding between them."""
    position, end = section.offset, section.offset + section.size
    while position < end and len(header := read_at(file, position, _FAT_HEADER.size)) == _FAT_HEADER.size:
        magic, header_size, size = _FAT_HEADER.unpack(header)
        if magic == FAT_BINARY and header_size >= _FAT_HEADER.size:
            position += header_size
            yield from _image_caps(file, position, min(end, position + size))
            position += size
        else:
            following = read_at(file, position + 1, 4096).find(FAT_BINARY)
            position += following + 1 if following >= 0 else 4096 - _ALIGNMENT


def _image_caps(file: IO[bytes], position: int, end: int) -> Iterator[str]:
    while position < end and len(header := read_at(file, position, _IMAGE_HEADER.size)) == _IMAGE_HEADER.size:
        kind, header_size, size, architecture, flags = _IMAGE_HEADER.unpack(header)
        if header_size < _IMAGE_HEADER.size:
            return
        position += header_size
        if kind in _KINDS and not _is_stub(file, position, size):
            yield _dotted(architecture, "".join(suffix for bit, suffix in _SUFFIXES.items() if flags & bit))
        position += size


def _is_stub(file: IO[bytes], position: int, size: int) -> bool:
    """Whenever nvcc links, it adds a cubin with no code, for its default cap if it was told of none."""
    if size > _STUB_SIZE:
        return False
    image = read_at(file, position, size)
    return image.startswith(ELF) and b".text." not in image


def _dotted(architecture: int, suffix: str) -> str:
    return f"{architecture // 10}.{architecture % 10}{suffix}"
