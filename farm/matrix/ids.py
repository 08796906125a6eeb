"""Short names for cells, such as `sm80-opt-py3.12`, that are safe as file names."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

_LONGEST = 64
_PREFIXES = {"python": "py", "cuda": "cuda", "cudnn": "cudnn", "bazel": "bazel"}
_SAYS_NOTHING_ALONE = re.compile(r"[0-9.]*|true|false|yes|no|on|off|none", re.IGNORECASE)


def cell_ids(cells: Sequence[Mapping[str, str]], axes: Collection[str], *, prefix: str = "") -> list[str]:
    """An id from each cell's `axes`. Its other values, then a hash, are added only to tell cells apart."""
    short = [_name({k: v for k, v in cell.items() if k in axes} or cell, prefix) for cell in cells]
    full = _unless_shared(short, [_name(cell, prefix) for cell in cells])
    return _unless_shared(full, [_hashed(name, cell) for name, cell in zip(short, cells, strict=True)])


def _unless_shared(names: Sequence[str], others: Sequence[str]) -> list[str]:
    # Without case, since some file systems ignore it.
    uses = Counter(name.lower() for name in names)
    return [
        name if uses[name.lower()] == 1 and len(name) <= _LONGEST else other
        for name, other in zip(names, others, strict=True)
    ]


def _name(values: Mapping[str, str], prefix: str) -> str:
    words = [
        safe_name(word) for word in (prefix, *(axis_word(axis, value) for axis, value in values.items()))
    ]
    return "-".join(filter(None, words)) or "default"


def axis_word(axis: str, value: str) -> str:
    if axis == "compute_cap" and value[:1].isdigit():
        return "sm" + value.replace(".", "").replace(",", "_").replace("+PTX", "ptx")
    axis = axis.removesuffix(".version").rpartition(".")[2]
    if (axis, value[:2]) in (("cuda", "cu"), ("cuda", "cp"), ("python", "cp"), ("python", "py")):
        return value
    if axis in _PREFIXES:
        return _PREFIXES[axis] + (value if value[:1].isdigit() else f"_{value}")
    return f"{axis}_{value}" if _SAYS_NOTHING_ALONE.fullmatch(value) else value


def safe_name(text: str) -> str:
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9.-]+", "_", unaccented).strip("._-")


def _hashed(name: str, values: Mapping[str, str]) -> str:
    digest = hashlib.sha256(json.dumps([name, values], sort_keys=True).encode()).hexdigest()
    return f"{name[: _LONGEST - 11]}-{digest[:10]}"
