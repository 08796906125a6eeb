"""Measures the programs that a cell chooses by itself, with a variable such as CC or with its own PATH.

The toolchain's fingerprint covers only what farm chose.
"""

import os
import re
from typing import Iterator, List, Sequence

from farm.agent.protocol.bazel import Value
from farm.agent.toolchains import find, measure

ON_PATH = ("cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc", "as", "ld", "ar", "python", "python3")
COMPILER_DRIVER = re.compile(r"(.*-)?(cc|c\+\+|gcc|g\+\+)(-[\d.]+)?")


def measured(root: str, values: Sequence[Value], path: List[str], store: str, since: float) -> List[Value]:
    """A value for each such program, under its variable's name, so that `affects` narrows both alike.

    The store's programs are named by their content. One written after `since` is the work of a configure
    step, and what went into that step is in the key already.
    """
    digests = measure.Digests(os.path.join(root, "digests.json"))
    found = []
    for value in values:
        for program in _programs(value, path):
            if program.startswith(store + "/") or os.stat(program).st_ctime >= since:
                continue
            is_driver = COMPILER_DRIVER.fullmatch(os.path.basename(program))
            digest = measure.compiler(program, path, digests) if is_driver else digests.of(program)
            found.append(Value(f"{os.path.basename(program)} named by", value.name, digest))
    digests.save()
    return found


def _programs(value: Value, path: List[str]) -> Iterator[str]:
    candidates = [value.value]
    if value.name == "PATH":
        candidates = [os.path.join(folder, name) for folder in value.value.split(":") for name in ON_PATH]
    elif value.name in ("CC", "CXX") and "/" not in value.value:
        candidates = [os.path.join(folder, value.value) for folder in path]
    return (it for it in candidates if os.path.isabs(it) and find.is_program(it))
