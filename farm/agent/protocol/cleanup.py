"""Freeing disk space in a node's root."""

from typing import Mapping, NamedTuple, Optional

from farm.agent.protocol.operation import Operation


class SweepRequest(NamedTuple):
    """Asks a node to remove what farm has not used for `older_than` seconds."""

    older_than: float
    dry_run: bool


class Swept(NamedTuple):
    """What a node freed, in bytes by kind, and how many jobs it kept because their results are unfetched."""

    freed: Mapping[str, int]
    awaited: int


SWEEP = Operation[SweepRequest, Optional[Swept], None]("host.cleanup.sweep")
"""Touches nothing, and answers with nothing, while a job runs on the node."""
