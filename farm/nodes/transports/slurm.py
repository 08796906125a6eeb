"""A Slurm allocation as a node: each command is a job step."""

import re
from collections.abc import Sequence

from farm.agent.protocol.host import BATCH_JOB
from farm.config.fleet import NodeSpec
from farm.errors import NodeGone, NodeLost
from farm.nodes.transports.transport import Connection, Process

START = "<farm-step>"
SLURM_MESSAGE = re.compile(rb"^(?:srun\b|slurmstepd\b|\[\d{4}-[\d:.T-]+\] error:).*\n?", re.MULTILINE)
ENDED = re.compile(rb"CANCELLED|aborted|Force Terminated|[Nn]ode fail")
GONE = re.compile(rb"has expired|Invalid job id|already completing or completed")


def srun(job: str, argv: Sequence[str], *options: str) -> list[str]:
    step = [f"--jobid={job}", "--overlap", "--nodes=1", "--ntasks=1", "--mpi=none", "--quiet"]
    # A step would start in the folder of whoever calls srun, which the node need not have.
    enter = f'cd; export {BATCH_JOB}="$SLURM_JOB_ID"; exec "$@"'
    return ["srun", *step, "--job-name=farm", "--chdir=/", *options, "/bin/sh", "-c", enter, "sh", *argv]


class StepConnection:
    """Starts commands in an allocation, from the machine where Slurm's own commands run."""

    def __init__(self, spec: NodeSpec, login: Connection) -> None:
        assert spec.slurm_job
        self._name, self._job, self._login = spec.name, spec.slurm_job, login

    def start(self, argv: Sequence[str]) -> "SlurmStep":
        marked = ["sh", "-c", f'printf "{START}"; exec "$@"', "sh", *argv]
        # Without --unbuffered, Slurm holds output back until a line ends.
        return SlurmStep(self._name, self._login.start(srun(self._job, marked, "--unbuffered")))

    def close(self) -> None:
        self._login.close()


class SlurmStep:
    """Leaves out what srun and a task prolog print, and tells a lost allocation from a failed command."""

    def __init__(self, node: str, srun: Process) -> None:
        self._node = node
        self._srun = srun
        self._started = False
        self._unread = b""

    def write(self, data: bytes) -> None:
        self._srun.write(data)

    def close_input(self) -> None:
        self._srun.close_input()

    def read(self, size: int) -> bytes:
        self._await_start()
        block = self._unread or self._srun.read(size)
        self._unread = block[size:]
        return block[:size]

    def wait(self) -> tuple[int, bytes]:
        self._await_start()
        status, stderr = self._srun.wait()
        if status != 0 and any(map(ENDED.search, SLURM_MESSAGE.findall(stderr))):
            raise self._lost(stderr)
        return status, SLURM_MESSAGE.sub(b"", stderr)

    def close(self) -> None:
        self._srun.close()

    def _await_start(self) -> None:
        while not self._started:
            if not (block := self._srun.read(1 << 16)):
                raise self._lost(self._srun.wait()[1])
            before, start, after = (self._unread + block).partition(START.encode())
            self._started = bool(start)
            self._unread = after if start else before[-len(START) :]

    def _lost(self, stderr: bytes) -> NodeLost:
        cause = f"the allocation cannot be used: {' '.join(stderr.decode(errors='replace').split())}"
        kind = NodeGone if GONE.search(stderr) else NodeLost
        return kind(cause, place=self._node, remedy="`sacct` tells why a job ended.")
