"""Starts a process that outlives the connection that asked for it."""

import json
import os
import socket
import time
from typing import Dict, List

from farm.agent.images.inside import from_outside
from farm.agent.protocol.host import BATCH_JOB
from farm.agent.protocol.operation import Refusal
from farm.system.processes import detach

BATCH_TIMEOUT = 60


def spawn(root: str, argv: List[str], log: str) -> None:
    """Returns once `argv` runs, in a session of its own, in `root`, with its output appended to `log`."""
    env = dict(os.environ)
    job = env.pop(BATCH_JOB, None)
    if job:
        # Slurm kills every descendant of a step when the step ends, in whatever session.
        _ask_batch_job(job, from_outside(argv), log, env)
    else:
        detach(argv, log, root)


def _ask_batch_job(job: str, argv: List[str], log: str, env: Dict[str, str]) -> None:
    from farm.agent.host.slurm_batch import address, is_ours

    deadline = time.monotonic() + BATCH_TIMEOUT
    with socket.socket(socket.AF_UNIX) as batch:
        while batch.connect_ex(address(job)) != 0:  # Slurm lets steps in while the batch job still starts.
            if time.monotonic() > deadline:
                raise Refusal(f"the batch job of allocation {job} does not answer")
            time.sleep(0.1)
        if not is_ours(batch):
            raise Refusal(f"another user has taken the address of allocation {job}")
        batch.sendall(json.dumps({"argv": argv, "log": os.path.abspath(log), "env": env}).encode() + b"\n")
        with batch.makefile("rb") as answers:
            answer = answers.readline()
    failure = json.loads(answer.decode()) if answer else "it is ending"
    if failure:
        raise Refusal(f"the batch job of allocation {job} did not start {argv[0]}: {failure}")
