"""What a check found."""

from dataclasses import dataclass

from farm.errors import FarmError


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Something that would stop or hinder a build, and how sure the check is of it."""

    check: str
    """As `farm doctor` names it."""
    error: FarmError
    """`BadInput` if the matrix or the source is to blame, and otherwise a `FleetError`."""
    fatal: bool = True
    """If not, it is a warning."""
    settled: bool = True
    """If not, installing may show otherwise, so a build goes on and finds out."""
    cells: tuple[str, ...] = ()

    def cause_on(self, node: str) -> str:
        """Without the node's name, so that the same trouble on many nodes reads as one."""
        return str(self.error).removeprefix(f"{node}: ")
