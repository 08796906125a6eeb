"""What a cell already has, in the words that a remedy's `unless` and `only` use."""

import re

from farm.config.toolchain_key import SOURCES
from farm.matrix.cell import Build, Cell


def cell_facts(cell: Cell, build: Build) -> frozenset[str]:
    """Such as `cuda`, `cuda:12`, `gcc:system`, `part:nvml`, `flag:--config=cuda` and `env:CC`."""
    needs = cell.needs
    facts = {f"{axis}:{value}" for axis, value in cell.values.items() if axis == "mode"}
    for tool in SOURCES:
        if want := getattr(needs, tool):
            numbers = want.version.split(".") if want.version else []
            facts |= {tool, f"{tool}:{want.source}", f"{tool}:{'pinned' if numbers else 'unpinned'}"}
            facts |= {f"{tool}:{'.'.join(numbers[: n + 1])}" for n in range(len(numbers))}
    facts |= {f"part:{part}" for part in (needs.cuda.parts if needs.cuda else ())}
    facts |= {f"program:{program.partition(' ')[0]}" for program in needs.programs}
    for requirement in (*needs.packages, *needs.packages_no_deps):
        name = re.split(r"[^\w.-]", requirement)[0].lower()
        facts |= {f"package:{name}", f"package:{requirement.replace(' ', '')}"}
    if needs.python:
        facts |= {"package:pip", "package:setuptools", "package:wheel"}  # Every environment has them.
    facts |= {f"env:{name}" for name in build.env}
    # `--config cuda` is two items, and means `--config=cuda`.
    for flag in re.sub(r"\0(?=[^-])", "=", "\0".join(build.flags)).split("\0"):
        words = flag.split("=")
        facts |= {f"flag:{'='.join(words[: n + 1])}" for n in range(len(words))}
    return frozenset(facts)
