"""Slurm as a source of nodes: asks for allocations, watches them arrive and end, and gives them back."""

import contextlib
import math
import os
import re
import secrets
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from farm.config.fleet import Fleet, NodeSpec, SlurmSpec
from farm.errors import BadInput, FleetError
from farm.nodes.node import AGENT, REMOTE_ROOT
from farm.nodes.providers.provider import Demand, Supply
from farm.nodes.transports.transport import connect
from farm.system.files import read_json, write_json

FORMAT = 1
PATIENCE = 300.0
"""Seconds without a build or a sign from the controller, after which an allocation ends itself."""
SIGWINCH = 28
RUNNING = {"RUNNING", "SIGNALING", "RESIZING"}
WAITING = {"PENDING", "CONFIGURING", "SUSPENDED", "STOPPED", "RESV_DEL_HOLD"}
SLURM_IS_DOWN = re.compile("Unable to contact|timed out|temporarily|Zero Bytes|not found", re.IGNORECASE)


class Allocations:
    """A run's jobs share a random name. That is all that is recorded, so no crash can lose track of a job."""

    def __init__(self, fleet: Fleet, state_dir: Path, patience: float = PATIENCE) -> None:
        assert fleet.slurm
        self._slurm = fleet.slurm
        self._patience = patience
        self._file = state_dir / "slurm.json"
        self._login = connect(_login_host(fleet.slurm), fleet)
        self._name: str | None = read_json(str(self._file), {}).get("name")
        self._states: dict[str, str] = {}
        self._answered = self._signalled = -math.inf

    def start(self) -> None:
        """Submits as many jobs as are missing, which after a long pause may be all of them again."""
        if not self._name:
            self._name = f"farm-{secrets.token_hex(4)}"
            self._file.parent.mkdir(parents=True, exist_ok=True)
            write_json(str(self._file), {"format": FORMAT, "name": self._name})
        self._refresh()
        for _ in range(self._slurm.count - len(self._jobs(RUNNING | WAITING))):
            try:
                self._submit(self._name)
            except FleetError:
                if not self._jobs(RUNNING | WAITING):
                    raise
                break  # A limit on jobs for each user, most likely. Those that got in can do the work.

    def poll(self, demand: Demand) -> Supply:
        """Also keeps them alive. While Slurm does not answer, the nodes are taken to be as they were."""
        try:
            self._refresh()
            self._show_life()
        except FleetError:
            if time.monotonic() - self._answered > self._patience and not self._jobs(RUNNING):
                raise
        nodes = [allocation(self._slurm, job) for job in self._jobs(RUNNING)]
        return Supply(
            nodes, self._slurm.labels if self._jobs(WAITING) else None, "its Slurm allocation ended"
        )

    def release(self, progress: Callable[[str], None]) -> None:
        if self._name:
            with contextlib.suppress(FleetError):  # Then they end themselves.
                self._run(["scancel", f"--name={self._name}"])
        self._states = {}
        self._login.close()

    def _jobs(self, states: set[str]) -> list[str]:
        return sorted((job for job, state in self._states.items() if state in states), key=int)

    def _refresh(self) -> None:
        query = [
            "squeue",
            "--me",
            "--all",
            "--noheader",
            "--states=all",
            f"--name={self._name}",
            "--format=%A %T",
        ]
        self._states = dict(re.findall(r"^(\d+) (\w+)$", self._run(query), re.MULTILINE))
        self._answered = time.monotonic()

    def _show_life(self) -> None:
        if (running := self._jobs(RUNNING)) and time.monotonic() - self._signalled > self._patience / 5:
            self._signalled = time.monotonic()
            self._run(["scancel", "--batch", f"--signal={SIGWINCH}", *running])

    def _submit(self, name: str) -> None:
        answer = self._run(sbatch_command(self._slurm, name), batch_script(self._slurm, self._patience))
        if not (job := re.search(r"^(\d+)(?:;.*)?$", answer, re.MULTILINE)):
            raise BadInput(f"sbatch named no job: {answer.strip()!r}", remedy="Check `slurm.options`.")
        self._states[job[1]] = "PENDING"

    def _run(self, argv: Sequence[str], stdin: str = "") -> str:
        with contextlib.closing(self._login.start(["sh", "-c", 'exec "$@"', "sh", *argv])) as process:
            with contextlib.suppress(BrokenPipeError):
                process.write(os.fsencode(stdin))
            process.close_input()
            output = b"".join(iter(lambda: process.read(1 << 16), b""))
            status, stderr = process.wait()
        if status == 0:
            return output.decode(errors="replace")
        cause = " ".join(stderr.decode(errors="replace").split()) or f"{argv[0]} ended with status {status}"
        if SLURM_IS_DOWN.search(cause):
            remedy = "Check that `sinfo` works here, or name a host where it does in `slurm.login`."
        else:
            remedy = "Check the `slurm` section of the fleet file against `sinfo`."
        raise FleetError(cause, place="slurm", remedy=remedy)


def allocation(slurm: SlurmSpec, job: str) -> NodeSpec:
    return NodeSpec(
        name=f"slurm-{job}",
        local=not slurm.login,
        host=slurm.login,
        root=f"{slurm.root or REMOTE_ROOT}/slurm-{job}",
        jobs=slurm.jobs or slurm.cpus,
        labels=slurm.labels,
        slurm_job=job,
    )


def sbatch_command(slurm: SlurmSpec, name: str) -> list[str]:
    wanted = {
        "partition": slurm.partition,
        "account": slurm.account,
        "gpus": slurm.gpus,
        "cpus-per-task": slurm.cpus,
        "mem": slurm.memory and f"{math.ceil(slurm.memory / 2**20)}M",
        "time": slurm.time_limit and math.ceil(slurm.time_limit / 60),
    }
    flags = [f"--{flag}={value}" for flag, value in wanted.items() if value]
    fixed = ["--parsable", "--nodes=1", "--ntasks=1", "--no-requeue", f"--job-name={name}"]
    return ["sbatch", "--output=/dev/null", "--chdir=/", *flags, *slurm.options, *fixed]


def batch_script(slurm: SlurmSpec, patience: float) -> str:
    source = (AGENT / "host" / "slurm_batch.py").read_text()
    serve = ["python3", "-I", "-S", "-c", source, slurm.root or REMOTE_ROOT, str(patience)]
    # Without Python the job stays a moment, so that the first step can tell the user what is missing.
    return f"#!/bin/sh\ncd\ncommand -v python3 || exec sleep 60\nexec {shlex.join(serve)}\n"


def _login_host(slurm: SlurmSpec) -> NodeSpec:
    return NodeSpec(name=slurm.login or "slurm", local=not slurm.login)
