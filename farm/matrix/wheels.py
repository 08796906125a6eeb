"""From the `wheels` key to what is done with a cell's wheels."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from farm.documents.scalars import parse_boolean
from farm.documents.tree import Text
from farm.matrix.cell import Wheels
from farm.matrix.ids import axis_word
from farm.matrix.keys import WheelsEntry
from farm.matrix.templates import fill
from farm.system.files import short_hash

MANYLINUX = (17, 24, 26, 27, 28, 31, 34, 35, 36, 37, 38, 39)
"""The minor versions of glibc for which auditwheel has a policy, from the oldest that CUDA runs on."""
LONGEST_VARIANT = 80


def automatic_variants(
    cells: Sequence[Mapping[str, str]], naming: Collection[str], tool_axes: Mapping[str, str]
) -> list[str]:
    """From the values that make each cell's id, but for its Python, which a wheel's tag shows.

    Other values, then a hash, are added only where cells would be taken for each other.
    """
    python, cuda = tool_axes.get("python"), tool_axes.get("cuda")

    def spelled(values: Mapping[str, str]) -> str:
        words = (_cuda_word(it) if axis == cuda else axis_word(axis, it) for axis, it in values.items() if it)
        return ".".join(filter(None, map(_segment, words)))

    others = [{axis: value for axis, value in cell.items() if axis != python} for cell in cells]
    variants = [
        spelled({axis: it[axis] for axis in it if axis in naming} or (it if not naming else {}))
        for it in others
    ]
    for longer in (
        spelled,
        lambda it: f"{spelled(it)[: LONGEST_VARIANT - 10]}.h{short_hash(it)[:8]}".strip("."),
    ):
        users = defaultdict(list)
        for variant, cell in zip(variants, cells, strict=True):
            users[variant, cell.get(python or "")].append(cell)
        variants = [
            longer(values)
            if len(users[variant, cell.get(python or "")]) > 1 or len(variant) > LONGEST_VARIANT
            else variant
            for variant, cell, values in zip(variants, cells, others, strict=True)
        ]
    return variants


def wheels_of(entry: WheelsEntry | None, variables: Mapping[str, str], automatic: str, python: str) -> Wheels:
    """`python` is the value of the cell's Python axis, if it has one."""
    if entry is None:
        return Wheels()
    variant, python_word = "", ""
    if typed := entry.variant and fill(entry.variant, variables):
        try:
            if parse_boolean(typed):
                variant, python_word = automatic, python and _segment(axis_word("python", python))
        except ValueError:
            variant = _local_version(typed)
    return Wheels(
        variant=variant,
        python=python_word,
        manylinux=_glibc(typed) if (typed := entry.manylinux and fill(entry.manylinux, variables)) else None,
        exclude=tuple(str(name) for text in entry.exclude if (name := fill(text, variables))),
    )


def _local_version(typed: Text) -> str:
    """As pip writes one: lower case, with dots between the parts and no zeros before a number."""
    parts = re.findall("[a-z0-9]+", typed.lower())
    variant = ".".join((part.lstrip("0") or "0") if part.isdigit() else part for part in parts)
    if not 0 < len(variant) <= LONGEST_VARIANT:
        cause = f"`variant` needs from 1 to {LONGEST_VARIANT} letters and digits"
        raise typed.place.error(cause, "Write `true`, or a text such as cu${{ matrix.cuda | nodot }}.")
    return variant


def _glibc(typed: Text) -> str | None:
    word = typed.strip().lower().removeprefix("manylinux").strip("_")
    if word in ("false", "no", "off", "none"):
        return None
    found = re.fullmatch(r"2[._](\d\d)(?:_[a-z]\w+)?", "2_17" if word == "2014" else word)
    if not found or int(found[1]) not in MANYLINUX:
        choices = ", ".join(f"2_{minor}" for minor in MANYLINUX)
        raise typed.place.error(
            f"`{typed[:40]}` is no manylinux that farm can build", f"Choose from {choices}."
        )
    return f"2.{found[1]}"


def _cuda_word(value: str) -> str:
    return "cpu" if value.lower() == "none" else f"cu{value}" if value[:1].isdigit() else value


def _segment(word: str) -> str:
    return re.sub("[^a-z0-9]", "", word.lower())
