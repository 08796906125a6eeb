"""What a node has, and what its GPUs can run."""

import re
import time
from collections.abc import Sequence

from farm.agent.protocol.host import MEASURE_FACTS, Facts, Gpu
from farm.nodes.node import Node

TEGRA_CAPS = frozenset({(3, 2), (5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0)})
"""NVIDIA promises binary compatibility for desktop and server GPUs only."""


def can_run(gpu: Gpu, caps: Sequence[str]) -> bool:
    """Whether machine code (SASS, not PTX) for any of `caps` runs on the GPU.

    Code for 8.0, or for the family 10.0f, runs on later minor versions too; 9.0a on 9.0 alone.
    """
    return any(_runs(gpu, cap.strip()) for cap in caps)


def _runs(gpu: Gpu, cap: str) -> bool:
    match = re.fullmatch(r"(\d+)\.(\d)([af]?)", cap)
    if not match or not gpu.compute_cap:
        return False
    major, minor = map(int, gpu.compute_cap.split("."))
    built = int(match[1]), int(match[2])
    if match[3] == "a" or TEGRA_CAPS & {built, (major, minor)}:
        return built == (major, minor)
    return (major, 0) <= built <= (major, minor)


def measure_facts(node: Node) -> Facts:
    asked = time.time()
    offsets: list[float] = []
    facts = node.call(
        MEASURE_FACTS, None, on_event=lambda it: offsets.append(clock_offset(it, asked, time.time()))
    )
    return facts._replace(gpus=tuple(facts.gpus), clock_offset=offsets[0])


def clock_offset(reading: float, asked: float, answered: float) -> float:
    """The node read its clock at some time between the two, so only what lies outside them counts."""
    return reading - min(max(reading, asked), answered)
