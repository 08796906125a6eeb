"""Runs a short check of what was built, in an empty folder, while the controller waits."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from typing import Optional

from farm.agent.call import Call, Json
from farm.agent.job.log import JobLog
from farm.agent.job.operations import node_env


def run(request: Json, call: Call) -> Json:
    """Streams its output, and answers with its status: none if it ran out of time."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            request["argv"],
            env={**node_env(), **request["env"]},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        status: Optional[int] = None
        try:
            deadline = time.monotonic() + request["timeout"]
            while status is None and time.monotonic() < deadline:
                call.event({})  # Fails once the controller has gone, and the trial ends with it.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(1)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        log = JobLog(call.write, request["secrets"])
        output.seek(0)
        for block in iter(lambda: output.read(1 << 20), b""):
            log.write(block)
        log.end_line()
    return {"status": status}
