"""Which cell a node takes next, and which it helps with when none is left."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from farm.agent.protocol.bazel import LARGEST_GROUP
from farm.history.records import RunRecord, Status
from farm.matrix.cell import Cell

RUNS_REMEMBERED = 10
WINDOW = 64
"""How far down the queue a node looks for a cell that it has built before."""


@dataclass(frozen=True)
class Traits:
    """What a cell asks of a node, or what a node offers."""

    labels: frozenset[str] = frozenset()
    gpu: bool = False

    @staticmethod
    def asked_by(cell: Cell) -> "Traits":
        return Traits(cell.labels, cell.gpu)

    def met_by(self, offered: "Traits") -> bool:
        return self.labels <= offered.labels and self.gpu <= offered.gpu

    def __str__(self) -> str:
        return " and ".join([*(f"the label {it}" for it in sorted(self.labels)), *["a GPU"] * self.gpu])


@dataclass(frozen=True)
class Experience:
    """What the matrix's recent runs tell of its cells."""

    seconds: dict[str, float]
    """Each cell's longest recent time. Its latest may have been all cache hits."""
    warm: dict[str, str]
    """The node that built each cell last."""

    @staticmethod
    def from_runs(newest_first: Iterable[RunRecord]) -> "Experience":
        found = Experience({}, {})
        for run in itertools.islice(newest_first, RUNS_REMEMBERED):
            for cell in run.cells:
                if cell.node:
                    found.warm.setdefault(cell.id, cell.node)
                if cell.status is Status.PASSED:
                    found.seconds[cell.id] = max(cell.seconds, found.seconds.get(cell.id, 0))
        return found


class CellQueue:
    """Longest first, so that no long cell starts last. A cell with no history may be the longest of all."""

    def __init__(self, experience: Experience) -> None:
        self._experience = experience
        self._unknown = max(experience.seconds.values(), default=0)
        self._lines: dict[Traits, list[Cell]] = {}
        self._reserved: dict[str, str] = {}

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def add(self, cell: Cell) -> None:
        line = self._lines.setdefault(Traits.asked_by(cell), [])
        bisect.insort(line, cell, key=lambda it: -self._seconds(it))

    def cells(self) -> list[Cell]:
        return sorted(itertools.chain(*self._lines.values()), key=self._seconds, reverse=True)

    def demands(self) -> list[Traits]:
        return [traits for traits, line in self._lines.items() if line]

    def asking_for(self, traits: Traits) -> list[Cell]:
        return list(self._lines.get(traits, ()))

    def remove(self, cell: Cell) -> None:
        line = self._lines.get(Traits.asked_by(cell), [])
        if (index := next((index for index, it in enumerate(line) if it is cell), None)) is not None:
            del line[index]

    def clear(self) -> None:
        self._lines.clear()

    def reserve(self, nodes: Sequence[str]) -> None:
        """Keeps the first round's cells for the nodes that are warm for them, whichever connects first."""
        free = set(nodes)
        for cell in self.cells()[: len(nodes)]:
            if (node := self._experience.warm.get(cell.id)) in free:
                free.remove(node)
                self._reserved[cell.id] = node

    def end_reservations(self, node: str | None = None) -> None:
        self._reserved = {cell: it for cell, it in self._reserved.items() if node and it != node}

    def open_to(self, node: str, offered: Traits, allowed: Callable[[Cell], bool]) -> Iterator[Cell]:
        """The first cells of each line that the node may take."""
        for line in (line for traits, line in self._lines.items() if traits.met_by(offered)):
            cells = (it for it in line if self._reserved.get(it.id, node) == node and allowed(it))
            yield from itertools.islice(cells, WINDOW)

    def best_for(self, node: str, candidates: Sequence[Cell]) -> Cell:
        about_longest = 0.75 * max(map(self._seconds, candidates))

        def rank(cell: Cell) -> tuple[bool, int, bool, float]:
            warm = self._experience.warm.get(cell.id) == node and self._seconds(cell) >= about_longest
            # Cells that few nodes can take go first on those nodes.
            return cell.id in self._reserved, len(cell.labels) + cell.gpu, warm, self._seconds(cell)

        return max(candidates, key=rank)

    def _seconds(self, cell: Cell) -> float:
        return self._experience.seconds.get(cell.id, self._unknown)


@dataclass(frozen=True, kw_only=True)
class Underway:
    """A cell that is being built, and has actions waiting for a slot."""

    cell: Cell
    remaining: int
    helpers: int


def cell_to_help(underway: Iterable[Underway], offered: Traits) -> Cell | None:
    """The one with most work left for each node on it."""
    wanting = [
        it for it in underway if it.helpers + 1 < LARGEST_GROUP and Traits.asked_by(it.cell).met_by(offered)
    ]
    best = max(wanting, key=lambda it: it.remaining / (it.helpers + 1), default=None)
    return best.cell if best else None
