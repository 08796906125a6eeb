"""How many nodes a run wants from each provider that starts them on demand."""

from collections.abc import Callable, Iterable, Sequence

from farm.matrix.cell import Cell
from farm.nodes.providers.provider import Demand
from farm.run.scheduler.health import FleetHealth, NodeHealth, NodeState
from farm.run.scheduler.placement import Traits


def demands(
    health: FleetHealth,
    waiting: Iterable[Cell],
    spare: Sequence[NodeHealth],
    may_try: Callable[[Cell, NodeHealth], bool],
) -> list[Demand]:
    """Each cell that no `spare` node will take asks for one node, of the first provider that has room."""
    owned = [
        [it for it in health.nodes.values() if it.provider == index] for index in range(len(health.supplies))
    ]
    room = {
        index: health.supplies[index].limit - sum(it.is_offered for it in owned[index])
        for index in health.pending
    }
    more, spare = [0] * len(owned), list(spare)
    for cell in waiting:
        if not (open_providers := [index for index in room if more[index] < room[index]]):
            break
        asked = Traits.asked_by(cell)
        if taker := next((it for it in spare if asked.met_by(it.traits) and may_try(cell, it)), None):
            spare.remove(taker)
        elif able := [it for it in open_providers if health.could_supply(it, asked, cell.id)]:
            more[able[0]] += 1
    return [
        Demand(
            more=count,
            seen=frozenset(it.spec.name for it in nodes),
            used=frozenset(it.spec.name for it in nodes if it.has_worked),
            unwanted={it.spec.name: it.problem for it in nodes if it.state is NodeState.RETIRED},
        )
        for count, nodes in zip(more, owned, strict=True)
    ]
