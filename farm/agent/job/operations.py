"""The controller's operations on jobs."""

import os
import time
import zlib
from typing import Iterator, List, Optional, Sequence, Tuple

from farm.agent.bazel import build_events
from farm.agent.host import detach, node_lock
from farm.agent.job import sources
from farm.agent.job.folder import (
    ABOUT,
    PROXIES,
    RESULT,
    SPEC,
    STATUS,
    StartedJob,
    is_running,
    job_folder,
    node_env,
)
from farm.agent.protocol import jobs, operation
from farm.agent.protocol.jobs import JobResult, JobStatus, RunningJob
from farm.agent.protocol.operation import Call
from farm.agent.serve import program
from farm.system import files, processes

POLL = 0.02
EVENT_INTERVAL = 0.3
START_PATIENCE = 60.0
HANG_PATIENCE = 120.0
CANCEL_PATIENCE = 40.0
BLOCK = 1 << 20


@jobs.START_JOB.serves
def start(spec: jobs.JobSpec, call: Call[None]) -> Sequence[str]:
    folder = job_folder(call.root, spec.id)
    if os.path.exists(os.path.join(folder, ABOUT)):
        return []
    missing = sources.missing(call.root, spec.tree)
    if missing:
        return missing
    os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
    _forget_collected(call.root)
    os.makedirs(os.path.join(folder, "bin"), exist_ok=True)
    for name, text in spec.bazel.remote.pems.items():
        files.write_text(os.path.join(folder, f"{name}.pem"), text)
    files.write_launcher(
        os.path.join(folder, "bin", "bazel"), program(call.root, "bazel.launcher.main", folder)
    )
    logins = [os.environ[name] for name in PROXIES if "@" in os.environ.get(name, "")]
    spec = spec._replace(secrets=[*spec.secrets, *logins])
    locks = node_lock.lock_paths(call.root, spec.lock)
    overbooks = bool(spec.shares_compiles and spec.sharers) and sources.has_c_code(call.root, spec.tree)
    operation.save(os.path.join(folder, SPEC), StartedJob(spec, folder, node_env(), locks, overbooks))
    operation.save(os.path.join(folder, ABOUT), RunningJob(spec.run, spec.cell, time.time()))
    if not spec.interactive:
        detach.spawn(
            call.root, program(call.root, "job.runner.main", folder), os.path.join(folder, "runner.log")
        )
    return []


@jobs.FOLLOW_JOB.serves
def follow(request: jobs.Following, call: Call[JobStatus]) -> JobResult:
    folder = job_folder(call.root, request.job)
    offset, status, last_event = request.offset, None, 0.0
    heard = began = time.monotonic()
    while True:
        alive, result = is_running(folder), _read_result(folder)
        for block in _blocks(os.path.join(folder, "log"), offset):
            offset += call.write(block)
        if result:
            return result
        now = time.monotonic()
        if now - last_event > EVENT_INTERVAL:
            last_status, status = status, operation.load(os.path.join(folder, STATUS), JobStatus)
            heard, last_event = heard if status == last_status else now, now
            call.event(status or JobStatus())
        if now - heard > HANG_PATIENCE or (not alive and _has_died(folder, now - began)):
            return _bury(folder)
        time.sleep(POLL if now - began < 10 else 5 * POLL)


@jobs.CANCEL_JOB.serves
def cancel(job: str, call: Call[None]) -> None:
    files.write_text(os.path.join(job_folder(call.root, job), "cancel"), "")


@jobs.STOP_JOBS.serves
def stop_run(request: jobs.RunJobs, call: Call[None]) -> None:
    for folder in _folders(call.root):
        name = os.path.basename(folder)
        if not name.startswith(request.run + "-") or name == request.keep:
            continue
        cancel(name, call)
        deadline = time.monotonic() + CANCEL_PATIENCE
        while is_running(folder):
            if time.monotonic() > deadline:
                _bury(folder)
                break
            time.sleep(0.1)


@jobs.COLLECT_JOB.serves
def collect(job: str, call: Call[jobs.ResultFile]) -> None:
    folder = job_folder(call.root, job)
    for name, path, is_artifact in _results(folder):
        packer = None
        if not is_artifact and not _is_compressed(path):
            name, packer = name + ".gz", zlib.compressobj(1, wbits=31)
        call.event(jobs.ResultFile(name, is_artifact, os.access(path, os.X_OK)))
        for block in _blocks(path):
            call.write(packer.compress(block) if packer else block)
        if packer:
            call.write(packer.flush())
    files.write_text(os.path.join(folder, "collected"), "")


@jobs.LIST_JOBS.serves
def current(request: None, call: Call[None]) -> Sequence[RunningJob]:
    running = []
    for folder in filter(is_running, _folders(call.root)):
        about = operation.load(os.path.join(folder, ABOUT), RunningJob)
        status = operation.load(os.path.join(folder, STATUS), JobStatus)
        running += [about._replace(step=status.step if status else None)] if about else []
    return running


def _read_result(folder: str) -> Optional[JobResult]:
    """A job that an earlier release started keeps Bazel's own events in place of their summary."""
    result = files.read_json(os.path.join(folder, RESULT))
    for call in result.get("calls", ()) if result else ():
        if "events" in call:
            call.update(build_events.summarize(call["key"], call["events"])._asdict())
    return operation.typed(JobResult, result)


def _folders(root: str) -> List[str]:
    parent = os.path.join(root, "jobs")
    return [os.path.join(parent, name) for name in (os.listdir(parent) if os.path.isdir(parent) else ())]


def _forget_collected(root: str) -> None:
    """Not at once: a controller that is killed while it checks the artifacts comes back for them."""
    for folder in _folders(root):
        try:
            if time.time() - os.path.getmtime(os.path.join(folder, "collected")) > 600:
                files.remove(folder)
        except FileNotFoundError:
            continue


def _blocks(path: str, offset: int = 0) -> Iterator[bytes]:
    if os.path.exists(path):
        with open(path, "rb") as file:
            file.seek(offset)
            yield from iter(lambda: file.read(BLOCK), b"")


def _is_compressed(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4).startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd"))


def _results(folder: str) -> Iterator[Tuple[str, str, bool]]:
    """Each file's name and path, and whether it is an artifact."""
    for name in sorted(os.listdir(folder)):
        if name.startswith(("profile-", "actions-", "compiles-")):
            yield name, os.path.join(folder, name), False
    artifacts = os.path.join(folder, "artifacts")
    for parent, _, names in os.walk(artifacts):
        for path in sorted(os.path.join(parent, name) for name in names):
            yield os.path.relpath(path, artifacts), path, True


def _has_died(folder: str, waited: float) -> bool:
    """Asked of a job that does not hold its lock, which is also true of one that is just starting."""
    complaint = any(_blocks(os.path.join(folder, "runner.log")))
    began = os.path.exists(os.path.join(folder, "log")) and not is_running(folder)
    finished = os.path.exists(os.path.join(folder, RESULT))
    return not finished and (began or complaint or waited > START_PATIENCE)


def _bury(folder: str) -> JobResult:
    for name in ("runner.pid", "step.pid"):
        process = files.read_json(os.path.join(folder, name))
        if process:
            processes.kill_tree(*process)
    complaint = os.fsdecode(b"".join(_blocks(os.path.join(folder, "runner.log")))).strip()
    if not os.statvfs(folder).f_bavail:  # Then the runner could not even say so.
        complaint = "Its disk is full."
    return JobResult(jobs.JobOutcome.DIED, complaint=complaint.splitlines()[-1] if complaint else "")
