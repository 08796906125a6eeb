"""A node's line: a file beside the node's lock for each run that wants it, which only that run writes.

The line decides who goes next. It is the lock that keeps two builds apart, so a line that cannot be written
or that someone jumps costs only fairness.
"""

import contextlib
import os
import tempfile
import time
from typing import Dict, List, Optional, Sequence

from farm.agent.host import line_order, node_lock
from farm.agent.protocol import operation, turns
from farm.agent.protocol.jobs import LockName
from farm.agent.protocol.operation import Call
from farm.agent.protocol.turns import LineTicket, Party, Standing, TurnRequest
from farm.system.files import short_hash

LARGEST_TICKET = 1 << 14
_KINDS = LineTicket(Party(), "")


@turns.SHOW_TICKET.serves
def show_ticket(request: TurnRequest, call: Call[None]) -> Standing:
    locks = node_lock.lock_paths(call.root, request.lock)
    path, others, now = _ticket_path(locks, request.ticket), _read_line(locks), time.time()
    ticket = line_order.renewed(request.ticket, others.pop(path, None), now)
    found = line_order.standing(ticket, list(others.values()), now, node_lock.is_held(locks))
    if found.ahead or ticket.holding:
        _write(path, ticket)
        return found
    # It takes the turn and then looks again, so of two that do so at once, one at least sees the other.
    _write(path, ticket._replace(holding=True))
    rivals = line_order.in_order((it for name, it in _read_line(locks).items() if name != path), now)
    if rivals and rivals[0].holding:
        _write(path, ticket)
        return Standing([rivals[0].party])
    for name, other in others.items():
        if line_order.has_lapsed(other, now):
            _remove(name)
    return found


@turns.LEAVE_LINE.serves
def leave(request: TurnRequest, call: Call[None]) -> None:
    _remove(_ticket_path(node_lock.lock_paths(call.root, request.lock), request.ticket))


@turns.LIST_WAITING.serves
def waiting(lock: LockName, call: Call[None]) -> Sequence[Party]:
    line = tickets(node_lock.lock_paths(call.root, lock))
    return [it.party for it in line if not (it.holding or it.helper)]


def is_wanted(locks: List[str], run: str) -> bool:
    """Whether another run has a cell for this node. A helper's job asks, since its controller may be gone."""
    return any(it.party.run != run and not it.helper for it in tickets(locks))


def tickets(locks: List[str]) -> List[LineTicket]:
    """Those that count, in order."""
    return line_order.in_order(_read_line(locks).values(), time.time())


def _prefix(locks: List[str]) -> str:
    """Beside the lock that most people can find."""
    lock = locks[-1] if os.access(os.path.dirname(locks[-1]), os.W_OK) else locks[0]
    return os.path.splitext(lock)[0] + ".ticket-"


def _ticket_path(locks: List[str], ticket: LineTicket) -> str:
    return _prefix(locks) + short_hash([ticket.party.run, os.getuid()])


def _read_line(locks: List[str]) -> Dict[str, LineTicket]:
    folder, prefix = os.path.split(_prefix(locks))
    paths = (os.path.join(folder, name) for name in os.listdir(folder) if name.startswith(prefix))
    return {path: ticket for path, ticket in ((it, _read(it)) for it in paths) if ticket}


def _read(path: str) -> Optional[LineTicket]:
    """Anyone may have written it, so whatever is not a ticket is passed over."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            ticket = operation.loads(LineTicket, file.read(LARGEST_TICKET))
        fields = zip([*ticket, *ticket.party], [*_KINDS, *_KINDS.party])
        is_sound = all(type(value) is type(like) for value, like in fields)
        return ticket if is_sound and ticket.seen >= 0 else None
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        return None


def _write(path: str, ticket: LineTicket) -> None:
    with contextlib.suppress(OSError):
        descriptor, partial = tempfile.mkstemp(prefix=".farm-", dir=os.path.dirname(path))
        try:
            with open(descriptor, "wb") as file:
                os.fchmod(descriptor, 0o644)
                file.write(operation.dumps(ticket))
            os.replace(partial, path)
        except OSError:
            os.unlink(partial)


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):  # Another user's stays, and goes on counting for nothing.
        os.unlink(path)
