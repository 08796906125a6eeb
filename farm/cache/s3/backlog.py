"""The server's side of the queue for S3: keeping an uploader at work on it, and waiting for it to drain."""

import asyncio
import contextlib
import logging
import sys
import time
from collections.abc import Callable

from farm.cache.disk.entries import Disk
from farm.cache.disk.folder import UPLOADER_LOCK
from farm.units import counted, format_size

log = logging.getLogger(__name__)

_LOG_INTERVAL = 30
# How long a drain waits with nothing getting through: when uploads fail, and when they only take time.
_FAILING_SECONDS = 10
_SILENT_SECONDS = 45


class Backlog:
    """Runs the uploader process, and reports on what still waits for S3."""

    def __init__(self, disk: Disk, url: str) -> None:
        self.errors = 0
        self._disk = disk
        self._url = url
        self._last_error = ""
        self._failed_at = self._logged_at = -float("inf")

    async def run(self) -> None:
        """Starts the uploader when there is first something to upload, and again if it dies."""
        while True:
            if self._disk.oldest_queued():
                with contextlib.suppress(OSError):
                    await self._run_uploader()
                self._note_failure("the uploader ended, or could not start")
                await asyncio.sleep(1)
            await asyncio.sleep(0.1)

    async def drain(self, on_progress: Callable[[str], None], give_up: asyncio.Event) -> str | None:
        """Returns a note if something is left. What other servers on this folder add later is theirs."""
        self._disk.record_uses()
        began = told = time.time()
        while (oldest := self._disk.oldest_queued()) and oldest <= began:
            moved = self._moved_at()
            patience = _FAILING_SECONDS if self._failed_at > moved else _SILENT_SECONDS
            if give_up.is_set() or time.time() - max(moved, began) > patience:
                why = f" ({self._last_error})" if self._failed_at > moved else ""
                return f"{self._left()} did not reach {self._url}{why}. The next start will upload the rest."
            if time.time() - told >= 1:
                told = time.time()
                on_progress(f"Uploading to {self._url}: {self._left()} to go")
            await asyncio.sleep(0.02)
        return None

    async def _run_uploader(self) -> None:
        arguments = ["-P", "-m", "farm.cache.s3.uploader", str(self._disk.folder.absolute()), self._url]
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, stdin=pipe, stdout=pipe, start_new_session=True
        )
        assert process.stdout
        try:
            async for line in process.stdout:
                self._note_failure(line.decode(errors="replace").strip())
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    def _note_failure(self, message: str) -> None:
        self.errors += 1
        self._last_error, self._failed_at = message, time.time()
        if self._failed_at - self._logged_at > _LOG_INTERVAL:
            self._logged_at = self._failed_at
            log.warning("an upload to S3 failed, and %s will wait on disk: %s", self._left(), message)

    def _moved_at(self) -> float:
        try:
            return (self._disk.folder / UPLOADER_LOCK).stat().st_mtime
        except FileNotFoundError:
            return 0

    def _left(self) -> str:
        totals = self._disk.totals()
        return f"{counted(totals.queued_entries, 'object')} of {format_size(totals.queued_bytes)}"
