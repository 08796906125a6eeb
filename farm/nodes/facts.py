"""What a node has."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from farm.nodes.node import Node

MEMORY_PER_JOB = 2 << 30
"""nvcc, and gcc on template-heavy code, peak at about this much."""

TEGRA_CAPS = frozenset({(3, 2), (5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0)})
"""NVIDIA promises binary compatibility for desktop and server GPUs only."""


@dataclass(frozen=True, kw_only=True)
class Gpu:
    name: str
    compute_cap: str
    """Dotted, such as `8.6`. Empty if the driver would not say."""
    memory: int
    """0 for a GPU that shares the machine's memory."""
    driver: str

    def can_run(self, caps: Sequence[str]) -> bool:
        """Whether machine code (SASS, not PTX) for any of `caps` runs here.

        Code for 8.0, or for the family 10.0f, runs on later minor versions too; 9.0a on 9.0 alone.
        """
        return any(self._runs(cap.strip()) for cap in caps)

    def _runs(self, cap: str) -> bool:
        match = re.fullmatch(r"(\d+)\.(\d)([af]?)", cap)
        if not match or not self.compute_cap:
            return False
        major, minor = map(int, self.compute_cap.split("."))
        built = int(match[1]), int(match[2])
        if match[3] == "a" or TEGRA_CAPS & {built, (major, minor)}:
            return built == (major, minor)
        return (major, 0) <= built <= (major, minor)


@dataclass(frozen=True, kw_only=True)
class Facts:
    arch: str
    cores: int
    """Like `memory`, what cgroups and Slurm leave to farm."""
    memory: int
    free_disk: int
    gpus: tuple[Gpu, ...] = ()
    """Those in CUDA_VISIBLE_DEVICES, if the node sets it. Each MIG instance is one."""
    gpu_problem: str = ""
    """Why nvidia-smi, though installed, listed no GPU."""
    clock_offset: float = 0.0
    """Seconds by which the node's clock is surely ahead of the controller's; negative if behind."""

    @property
    def default_jobs(self) -> int:
        return max(1, min(self.cores, self.memory // MEMORY_PER_JOB))


def measure_facts(node: Node) -> Facts:
    asked = time.time()
    offsets: list[float] = []
    reply = node.call_untyped(
        "host.facts.measure",
        {},
        on_event=lambda event: offsets.append(clock_offset(event["clock"], asked, time.time())),
    )
    gpus = tuple(Gpu(**gpu) for gpu in reply.pop("gpus"))
    return Facts(**reply, gpus=gpus, clock_offset=offsets[0])


def clock_offset(reading: float, asked: float, answered: float) -> float:
    """The node read its clock at some time between the two, so only what lies outside them counts."""
    return reading - min(max(reading, asked), answered)
