"""Work that many callers want at once, done once."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Flights(Generic[T]):
    """Keeps one running task for each key, which later callers join."""

    def __init__(self) -> None:
        self.running: dict[Hashable, asyncio.Task[T]] = {}

    def start(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> "asyncio.Task[T]":
        if key not in self.running:
            self.running[key] = asyncio.create_task(work())
            self.running[key].add_done_callback(lambda _: self._land(key))
        return self.running[key]

    async def join(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The work goes on if this caller gives up, so a client that times out and retries loses nothing."""
        return await asyncio.shield(self.start(key, work))

    def _land(self, key: Hashable) -> None:
        task = self.running.pop(key)
        if not task.cancelled():
            task.exception()  # asyncio would log one that every caller left before seeing.
