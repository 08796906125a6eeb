"""Reads the name by which programs ask for a shared library."""

import struct
from typing import BinaryIO, List, Optional, Tuple

ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
HEADER = struct.Struct("<32xQ14xHH")
"""Where the segments' table is, the size of an entry, and their number."""
SEGMENT = struct.Struct("<I4xQQ8xQ")
"""A segment's type, offset, address and size."""
ENTRY = struct.Struct("<qQ")
PT_LOAD, PT_DYNAMIC = 1, 2
DT_STRTAB, DT_SONAME = 5, 14
LONGEST_TABLE = 1 << 16


def soname(path: str) -> Optional[str]:
    """None if the file states none, or is not a library of a kind that CUDA comes in."""
    with open(path, "rb") as file:
        if file.read(len(ELF64_LITTLE_ENDIAN)) != ELF64_LITTLE_ENDIAN:
            return None
        try:
            return _soname(file)
        except (struct.error, LookupError, OverflowError, OSError, ValueError):
            return None


def _soname(file: BinaryIO) -> str:
    start, step, count = HEADER.unpack(_read(file, 0, HEADER.size))
    segments: List[Tuple[int, ...]] = [
        SEGMENT.unpack(_read(file, start + index * step, SEGMENT.size)) for index in range(count)
    ]
    tables = [_read(file, offset, size) for kind, offset, _, size in segments if kind == PT_DYNAMIC]
    dynamic = dict(ENTRY.iter_unpack(tables[0]))
    wanted = dynamic[DT_STRTAB] + dynamic[DT_SONAME]
    places = [
        offset + wanted - address
        for kind, offset, address, size in segments
        if kind == PT_LOAD and address <= wanted < address + size
    ]
    return _read(file, places[0], 256).partition(b"\0")[0].decode("ascii")


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(min(size, LONGEST_TABLE))
