"""Compute caps, and which of them, which host compilers and which drivers go with which CUDA.

`nvcc` on the node has the last word.
"""

import re
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")
Release = tuple[int, ...]

CAPS: dict[str, tuple[str, str | None]] = {
    # The first CUDA that builds the cap, and the last if it has been dropped.
    "3.0": ("5.0", "10.2"),
    "3.2": ("6.0", "10.2"),
    "3.5": ("5.0", "11.8"),
    "3.7": ("6.5", "11.8"),
    "5.0": ("6.0", "12.9"),
    "5.2": ("6.5", "12.9"),
    "5.3": ("7.0", "12.9"),
    "6.0": ("8.0", "12.9"),
    "6.1": ("8.0", "12.9"),
    "6.2": ("8.0", "12.9"),
    "7.0": ("9.0", "12.9"),
    "7.2": ("9.2", "12.9"),
    "7.5": ("10.0", None),
    "8.0": ("11.0", None),
    "8.6": ("11.1", None),
    "8.7": ("11.4", None),
    "8.8": ("13.0", None),
    "8.9": ("11.8", None),
    "9.0": ("11.8", None),
    "9.0a": ("12.0", None),
    "10.0": ("12.8", None),
    "10.0a": ("12.8", None),
    "10.0f": ("12.9", None),
    "10.1": ("12.8", "12.9"),
    "10.1a": ("12.8", "12.9"),
    "10.1f": ("12.9", "12.9"),
    "10.3": ("12.9", None),
    "10.3a": ("12.9", None),
    "10.3f": ("12.9", None),
    "11.0": ("13.0", None),
    "11.0a": ("13.0", None),
    "11.0f": ("13.0", None),
    "12.0": ("12.8", None),
    "12.0a": ("12.8", None),
    "12.0f": ("12.9", None),
    "12.1": ("12.9", None),
    "12.1a": ("12.9", None),
    "12.1f": ("12.9", None),
}

NEWEST_GCC = {
    # From this CUDA until the next row's.
    "9.0": 6,
    "9.2": 7,
    "10.1": 8,
    "11.0": 9,
    "11.1": 10,
    "11.4.1": 11,
    "12.0": 12,
    "12.4": 13,
    "12.8": 14,
    "13.0": 15,
    "14.0": None,
}

NEWEST_CLANG = {
    # From this CUDA until the next row's. Each toolkit states its own in `include/crt/host_config.h`.
    "10.1": 8,
    "11.0": 9,
    "11.1": 10,
    "11.2": 11,
    "11.5": 12,
    "11.6": 13,
    "11.8": 14,
    "12.1": 15,
    "12.3": 16,
    "12.4": 17,
    "12.6": 18,
    "12.8": 19,
    "13.0": 20,
    "13.1": 21,
    "14.0": None,
}

OLDEST_DRIVER = {
    # From 11 on, any driver of the major release runs code built by a later minor one.
    "9.0": "384.81",
    "9.1": "390.46",
    "9.2": "396.26",
    "10.0": "410.48",
    "10.1": "418.39",
    "10.2": "440.33",
    "11.0": "450.80.02",
    "12.0": "525.60.13",
    "13.0": "580.65.06",
    "14.0": None,
}
_CAP = re.compile(r"(?:([1-9]\d?)\.(\d)|(?:sm_?|compute_)?([1-9]\d?)(\d))([af]?)", re.ASCII)


def release(version: str) -> Release:
    """The leading numbers of a version, for comparing: `12.6.3` gives (12, 6, 3)."""
    match = re.match(r"\d{1,9}(?:\.\d{1,9})*", version, re.ASCII)
    return tuple(int(number) for number in match[0].split(".")) if match else ()


def supports_cap(cuda_version: str, cap: str) -> bool:
    """False for a cap that is not in the table. A CUDA typed as `12` means the newest 12.x."""
    if cap not in CAPS:
        return False
    first, last = CAPS[cap]
    cuda = _newest(cuda_version)
    return release(first) <= cuda and (last is None or release(cuda_version)[:2] <= release(last))


def versions_for_cap(cap: str) -> str | None:
    if cap not in CAPS:
        return None
    first, last = CAPS[cap]
    if last is None:
        return f"{first} and later"
    return first if first == last else f"{first} to {last}"


def newest_gcc(cuda_version: str) -> int | None:
    return _row(NEWEST_GCC, cuda_version)


def newest_clang(cuda_version: str) -> int | None:
    return _row(NEWEST_CLANG, cuda_version)


def oldest_driver(cuda_version: str) -> str | None:
    return _row(OLDEST_DRIVER, cuda_version)


def _row(table: Mapping[str, T], cuda_version: str) -> T | None:
    rows = [value for since, value in table.items() if release(since) <= _newest(cuda_version)]
    return rows[-1] if rows else None


def _newest(version: str) -> Release:
    """Sorts after every release that `version` stands for."""
    numbers = release(version)
    return (*numbers, 10**9) if numbers else ()


def parse_caps(text: str) -> tuple[str, ...]:
    """Dotted caps, in the order typed and each once, from `8.0,9.0a`, `sm_80 compute_90` or `80;90`."""
    caps = []
    for word in re.findall(r"[^\s,;]+", text) or [text]:
        match = _CAP.fullmatch(word.lower())
        if not match:
            raise ValueError(f"{word!r} is not a compute cap such as 8.0, 9.0a or sm_80")
        caps.append(f"{match[1] or match[3]}.{match[2] or match[4]}{match[5]}")
    return tuple(dict.fromkeys(caps))
