"""Whether the disks have room for what is to be installed. Pure."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from farm.errors import FleetError
from farm.preflight.problem import Problem
from farm.toolchains.bundles import Archive
from farm.units import format_size

LEAST_GROWTH, USUAL_GROWTH = 1.5, 4.0
"""How many times its size an archive of tools takes once it is unpacked. No source states that."""


@dataclass(frozen=True, kw_only=True)
class Room:
    path: str
    free: int
    unpacks: bool
    """A node's store holds the tools unpacked, and the controller's downloads hold the archives."""

    def refusal(self, archives: Collection[Archive]) -> Iterator[Problem]:
        """For what one cell needs."""
        return self._short_of(archives, LEAST_GROWTH, "a cell's tools need at least", fatal=True)

    def warning(self, archives: Collection[Archive]) -> Iterator[Problem]:
        """For what all cells need together. Those that come first may still fit."""
        return self._short_of(archives, USUAL_GROWTH, "all the tools need about", fatal=False)

    def _short_of(
        self, archives: Collection[Archive], growth: float, need: str, *, fatal: bool
    ) -> Iterator[Problem]:
        size = int(sum(archive.size for archive in archives) * (growth if self.unpacks else 1))
        if size <= self.free:
            return
        where = self.path if self.unpacks else f"{self.path} on the controller"
        remedy = "Free some space, or move FARM_DOWNLOADS to a larger disk."
        if self.unpacks:
            remedy = "Run `farm clean`, or move the node's `toolchains` in farm.yaml to a larger disk."
        cause = f"{need} {format_size(size)} in {where}, which has {format_size(self.free)} free"
        yield Problem(check="disk", error=FleetError(cause, remedy=remedy), fatal=fatal)
