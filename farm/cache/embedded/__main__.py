"""The process that `EmbeddedCache` starts. It reports through a status file, since its parent may be gone."""

import asyncio
import contextlib
import os
import sys
import time
from pathlib import Path

from farm.cache.embedded.control import SETTINGS, STATUS
from farm.cache.server import serve
from farm.cache.settings import Address, Settings
from farm.errors import FarmError
from farm.system.files import read_json, write_json

_IDLE_SECONDS = 3600


def main(state_dir: Path) -> None:
    is_draining = False

    def report(state: str, **details: str | None) -> None:
        write_json(
            str(state_dir / STATUS), {"state": state, "pid": os.getpid(), "at": time.time(), **details}
        )

    def beat(_: object = None) -> None:
        """From the event loop, so that a loop which hangs falls silent."""
        if not is_draining:
            with contextlib.suppress(OSError):
                report("ready")
            asyncio.get_running_loop().call_later(1, beat)

    def drain(progress: str) -> None:
        nonlocal is_draining
        is_draining = True
        report("draining", progress=progress)

    stored = read_json(str(state_dir / SETTINGS), {})
    settings = Settings(
        listen=Address("127.0.0.1", stored["port"]),
        folder=Path(stored["folder"]),
        max_size=stored["max_size"],
        s3=stored["s3"],
        write_tokens=(stored["token"],),
        download_hosts=tuple(stored["download_hosts"]),
        idle_seconds=_IDLE_SECONDS,
    )
    try:
        note = serve(settings, on_ready=beat, on_progress=drain)
    except FarmError as error:
        report("failed", cause=error.cause, remedy=error.remedy, place=error.place)
    except OSError as error:
        remedy = "Check the folder, its permissions and the free disk space."
        report("failed", cause=error.strerror, remedy=remedy, place=str(settings.folder))
    else:
        report("stopped", note=note)


if __name__ == "__main__":
    # uvloop would hand the server's lock on to the uploader, which then passes for a living server.
    os.set_inheritable(int(sys.argv[2]), False)
    main(Path(sys.argv[1]))
    # All is written, and the run is waiting: unloading gRPC and boto3 would only add to its time.
    os._exit(0)
