"""For the operations that are not yet typed."""

from typing import Any, Dict

from farm.agent.protocol import operation
from farm.agent.protocol.operation import DATA, EVENT, REPLY, SERIES, Refusal
from farm.system.streams import FRAME_HEADER

Json = Dict[str, Any]
Call = operation.Call[Json]
__all__ = ["DATA", "EVENT", "FRAME_HEADER", "REPLY", "SERIES", "Call", "Json", "Refusal"]
