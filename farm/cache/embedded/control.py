"""The controller's side of the embedded cache: starting it, finding it again and stopping it.

`state_dir` holds all that is needed to find it again. The controller imports this module, so it stays light.
"""

import contextlib
import fcntl
import hashlib
import os
import secrets
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from farm.cache.limits import GIB
from farm.errors import FleetError
from farm.system import processes
from farm.system.files import read_json, write_json

SETTINGS = "cache.json"
STATUS = "cache.status"

_START_SECONDS = 120
# A server reports every second, so this much silence means that it hangs.
_SILENCE_SECONDS = 25
_SILENT_LOOKS = 5
_DYING_SECONDS = 1
_POLL_SECONDS = 0.01


class EmbeddedCache:
    """A handle on one run's cache server, whichever controller started it."""

    def __init__(
        self,
        state_dir: Path,
        folder: Path,
        *,
        s3: str | None = None,
        max_size: int | None = None,
        download_hosts: Sequence[str] = (),
    ) -> None:
        state_dir.mkdir(parents=True, exist_ok=True)
        self._state_dir = state_dir.absolute()
        self._s3 = s3
        self.log = self._state_dir / "cache.log"
        earlier = read_json(str(state_dir / SETTINGS), {})
        self.port: int = earlier.get("port") or _free_port()
        self.token: str = earlier.get("token") or secrets.token_hex(24)
        settings = {
            "format": 1,
            "port": self.port,
            "token": self.token,
            "folder": str(_store_folder(folder.absolute(), s3)),
            "s3": s3,
            "max_size": max_size or _default_size(folder.absolute()),
            "download_hosts": list(download_hosts),
        }
        write_json(str(state_dir / SETTINGS), settings)
        self.identity = s3 or f"{socket.gethostname()}:{settings['folder']}"
        self._last_status: dict[str, Any] = {}
        self._silent_looks = 0

    def start(self) -> bool:
        """Starts the server unless it is alive, and does not wait for it. Returns whether it did."""
        with self._vacancy() as lock:
            if lock is None:
                return False
            (self._state_dir / STATUS).unlink(missing_ok=True)
            argv = [sys.executable, "-Pm", "farm.cache.embedded", str(self._state_dir), str(lock.fileno())]
            # The server inherits the lock and holds it for life, however that ends.
            processes.detach(argv, str(self.log), pass_fds=[lock.fileno()])
            return True

    def revive(self) -> str | None:
        """To be called every other second. If it had to start the server again, it says why."""
        status = self._status()
        # Looks are counted, not seconds: a machine that slept has a cache that only seems silent.
        is_silent = status == self._last_status and status.get("state") == "ready"
        self._last_status, self._silent_looks = status, self._silent_looks + 1 if is_silent else 0
        if self._silent_looks >= _SILENT_LOOKS and self._is_alive():
            self._kill(status["pid"])
        if not self.start():
            return None
        return "stopped answering" if self._silent_looks >= _SILENT_LOOKS else "had died"

    def wait_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while (alive := self._is_alive()) and time.monotonic() < deadline:
            if self._status().get("state") == "ready":
                return
            time.sleep(_POLL_SECONDS)
        status = self._status()
        if status.get("state") == "failed":
            raise FleetError(status["cause"], remedy=status["remedy"], place=status["place"] or "the cache")
        cause = "the cache is taking too long to start" if alive else "the cache stopped before it was ready"
        raise FleetError(cause, remedy=f"Its log is {self.log}.")

    def ask_to_stop(self) -> None:
        """The server ends by itself, once S3 has its queue."""
        if self._is_alive() and (pid := self._status().get("pid")):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    def stop(self, progress: Callable[[str], None] = lambda _: None) -> str | None:
        """Ends the server once S3 has its queue. Returns a note if some of it had to stay on disk."""
        seen: dict[str, Any] = {}
        signalled, heard = False, time.monotonic()
        if not self._is_alive() and self._status().get("state") in ("ready", "draining") and self._s3:
            self.start()  # It was killed, perhaps with a queue.
        while self._is_alive():
            status = self._status()
            if status != seen:
                if status.get("progress") and status["progress"] != seen.get("progress"):
                    progress(status["progress"])
                seen, heard = status, time.monotonic()
            if "pid" in status and not signalled:
                self.ask_to_stop()
                signalled = True
            if time.monotonic() - heard > _SILENCE_SECONDS:
                if "pid" in status:
                    self._kill(status["pid"])
                return f"The cache did not stop when asked. Its log is {self.log}."
            time.sleep(_POLL_SECONDS)
        return self._status().get("note")

    def _kill(self, pid: int) -> None:
        """With its uploader, which may hang too, and would then keep the queue from the next one."""
        if server := processes.stat(pid):
            processes.kill_tree(pid, server.started)
        deadline = time.monotonic() + _DYING_SECONDS
        while self._is_alive() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def _status(self) -> dict[str, Any]:
        return dict(read_json(str(self._state_dir / STATUS), {}))

    def _is_alive(self) -> bool:
        with self._vacancy() as lock:
            return lock is None

    @contextlib.contextmanager
    def _vacancy(self) -> Iterator[BinaryIO | None]:
        """The server's lock, or None if a server holds it."""
        # Those who only look take turns, or one would mistake another for the server.
        with (
            (self._state_dir / "cache.turn").open("ab") as turn,
            (self._state_dir / "cache.lock").open("ab") as lock,
        ):
            fcntl.flock(turn, fcntl.LOCK_EX)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield None
            else:
                yield lock


def _store_folder(folder: Path, s3: str | None) -> Path:
    """A store has one queue, for one bucket, and runs with different buckets may be under way at once."""
    return folder / (f"s3-{hashlib.sha256(s3.rstrip('/').encode()).hexdigest()[:12]}" if s3 else "local")


def _default_size(folder: Path) -> int:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    return min(50 * GIB, shutil.disk_usage(existing).total // 4)


def _free_port() -> int:
    """Below the range that the system hands out, so no connection takes it while the server is down."""
    for _ in range(100):
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", 20_000 + secrets.randbelow(12_000)))
            return int(probe.getsockname()[1])
    raise FleetError("found no free port for the cache", remedy="Check that the loopback interface is up.")
