"""Runs a short check of what was built, in an empty folder, while the controller waits."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from typing import Optional, Sequence

from farm.agent.job.folder import node_env
from farm.agent.job.log import JobLog
from farm.agent.protocol.jobs import RUN_TRIAL, TrialSpec
from farm.agent.protocol.operation import Call
from farm.agent.protocol.results import LIST_PACKAGES


@RUN_TRIAL.serves
def run(trial: TrialSpec, call: Call[None]) -> Optional[int]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            trial.argv,
            env={**node_env(), **trial.env},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        status: Optional[int] = None
        try:
            deadline = time.monotonic() + trial.timeout
            while status is None and time.monotonic() < deadline:
                call.event(None)  # Fails once the controller has gone, and the trial ends with it.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(1)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        log = JobLog(call.write, trial.secrets)
        output.seek(0)
        for block in iter(lambda: output.read(1 << 20), b""):
            log.write(block)
        log.end_line()
    return status


@LIST_PACKAGES.serves
def packages(folder: str, call: Call[None]) -> Sequence[str]:
    return sorted(name[: -len(".dist-info")] for name in os.listdir(folder) if name.endswith(".dist-info"))
