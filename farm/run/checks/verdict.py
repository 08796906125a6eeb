"""What a job's result means: did it pass, and if not, is the code or the fleet to blame?"""

import dataclasses
import re
from pathlib import Path

from farm.agent.protocol.jobs import JobOutcome, JobResult
from farm.history.records import Blame, Failure
from farm.run.job import PreparedJob
from farm.run.scheduler.messages import Ending, Outcome

TOO_MANY_JOBS = ("out-of-memory", "process-limit")
FLEET_FINDINGS = (*TOO_MANY_JOBS, "disk-full", "lost-blob", "cache-unreachable")
FLEET_STATUSES = {
    8: "Bazel was interrupted",
    33: "Bazel ran out of memory",
    34: "the cache or the executor failed",
    36: "Bazel met a fault of the machine",
    37: "Bazel could not run on the machine",
    39: "the cache lost a file",
}
"""Bazel's exit statuses that say nothing about the code."""
LOCAL_ERROR, INTERNAL_ERROR = 36, 37
MACHINE_FAULT = re.compile(
    rb"Could not reserve enough space|insufficient memory for the Java|unable to create (new )?native thread"
    rb"|corrupt installation|couldn't connect to server|Too many open files|Input/output error"
    rb"|Stale file handle"
)
LOG_END = 1 << 16
KILLED = (-9, -15, 137, 143)


def judge(result: JobResult, log: Path, job: PreparedJob) -> Outcome:
    if result.outcome in (JobOutcome.PASSED, JobOutcome.CANCELLED):
        return Outcome(Ending[result.outcome.name])
    kind, failure = _failure(result, log, job)
    if failure.blame is Blame.CODE:
        return Outcome(Ending.FAILED, failure)
    return Outcome(Ending.OUT_OF_MEMORY if kind in TOO_MANY_JOBS else Ending.NODE_FAILED, failure)


def diagnosed(log: Path, otherwise: str, job: PreparedJob | None = None) -> tuple[str, Failure]:
    """The kind of the log's root cause, and the failure that it makes. With `job`, the fix fits its cell."""
    from farm.diagnose.cell_facts import cell_facts
    from farm.diagnose.log import diagnose

    for found in diagnose(log, facts=cell_facts(job.cell, job.build) if job else None)[:1]:
        blame = Blame.FLEET if found.kind in FLEET_FINDINGS else Blame.CODE
        return found.kind, Failure(
            blame=blame, cause=found.cause, fix=found.fix, line=found.line, text=found.text
        )
    return "", Failure(blame=Blame.CODE, cause=otherwise)


def _failure(result: JobResult, log: Path, job: PreparedJob) -> tuple[str, Failure]:
    match result.outcome:
        case JobOutcome.DIED:
            cause = f"the build died on {job.node.name}. {result.complaint}".strip()
            return "", Failure(blame=Blame.FLEET, cause=cause, fix="`farm doctor` checks the node.")
        case JobOutcome.TIMEOUT:
            cause = f"time ran out in the step: {result.step}"
            return "", Failure(
                blame=Blame.CODE, cause=cause, fix="Raise `timeout`, or see what the log ends on."
            )
        case JobOutcome.NO_ARTIFACT:
            fix = (
                "Paths start at the workspace. In bazel-bin a wildcard matches only the outputs of `targets`."
            )
            return "", Failure(blame=Blame.CODE, cause=f"no artifact matches {result.pattern}", fix=fix)
    status = result.status
    kind, failure = diagnosed(log, f"this step ended with status {status}: {result.step}", job)
    if failure.blame is Blame.FLEET:
        return kind, failure
    if status in KILLED:
        return kind, Failure(blame=Blame.FLEET, cause=f"something on {job.node.name} killed the build")
    # A script's own commands use the same numbers. A Bazel that died never said how it finished.
    is_bazels = result.calls and result.calls[-1].exit_status in (None, status)
    if status in FLEET_STATUSES and is_bazels and not _is_the_projects(status, failure, log, job):
        return kind, dataclasses.replace(failure, blame=Blame.FLEET, cause=FLEET_STATUSES[status], fix="")
    return kind, failure


def _is_the_projects(status: int, failure: Failure, log: Path, job: PreparedJob) -> bool:
    """Bazel also calls a bad rc file or module an internal error, and a bad option's path a local one."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_END))
        if MACHINE_FAULT.search(file.read()):
            return False
    paths = re.findall(r"(?<![\w/:@])/[\w.+-][^\s'\"]*", failure.text)
    farms = (job.node.root, job.toolchain.store, "/proc/", "/sys/")
    names_a_setting = " --" in failure.text or any(not path.startswith(farms) for path in paths)
    return status == INTERNAL_ERROR or (status == LOCAL_ERROR and names_a_setting)
